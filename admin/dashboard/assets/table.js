// Tables from a list of columns.
import { el, empty } from './dom.js'

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => import('./dom.js').Child | import('./dom.js').Child[]} cell
 * @property {boolean} [numeric]
 * @property {boolean} [wide] takes the room that the others leave
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns the first names each row
 * @param {Row[]} rows
 * @param {string} none what to say instead of a table with no rows
 * @param {(column: Column<Row>) => HTMLElement} [heading]
 */
export function table(columns, rows, none, heading = (column) => el('th', {}, column.title)) {
  if (rows.length === 0) return empty(none)
  /** @param {Column<Row>} column @param {HTMLElement} cell */
  const aligned = (column, cell) => {
    if (column.numeric) cell.classList.add('number')
    if (column.wide) cell.classList.add('wide')
    return cell
  }
  /** @param {Row} row */
  const cells = (row) =>
    columns.map((column, i) => {
      const content = [column.cell(row)].flat()
      return aligned(column, i === 0 ? el('th', { scope: 'row' }, ...content) : el('td', {}, ...content))
    })
  return el(
    'table',
    {},
    el('thead', {}, el('tr', {}, ...columns.map((column) => aligned(column, heading(column))))),
    el('tbody', {}, ...rows.map((row) => el('tr', {}, ...cells(row)))),
  )
}
