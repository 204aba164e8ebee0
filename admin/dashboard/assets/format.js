// Numbers as operators read them. Null is a figure that cannot be known, such as the hit ratio of no reads.

const unknown = '–'
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 })
const short = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 })
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
const time = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' })
const day = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric' })

/** @typedef {(value: number | null) => string} Format */

/** @param {(value: number) => string} format @returns {Format} */
const orUnknown = (format) => (value) => (value == null ? unknown : format(value))

export const count = orUnknown((n) => (n < 1e6 ? whole : compact).format(n))

export const rate = orUnknown((n) => `${n < 1 ? Number(n.toFixed(2)) : compact.format(n)}/s`)

// Rounded down, so that 100% means all.
export const percent = orUnknown((share) => `${Math.floor(share * 1000 + 1e-6) / 10}%`)

export const bytes = scaled([
  [1, 'B'],
  [2 ** 10, 'KiB'],
  [2 ** 20, 'MiB'],
  [2 ** 30, 'GiB'],
  [2 ** 40, 'TiB'],
])

const brief = scaled([
  [1e3, 'µs'],
  [1e6, 'ms'],
  [1e9, 's'],
])

/** Of nanoseconds. From a minute on it is the two largest units, such as 3h 5m. */
export const duration = orUnknown((ns) => {
  const s = Math.floor(ns / 1e9)
  if (s < 60) return brief(ns)
  const parts = Object.entries({ d: s / 86400, h: (s / 3600) % 24, m: (s / 60) % 60, s: s % 60 })
  const first = parts.findIndex(([, n]) => n >= 1)
  const shown = parts.slice(first, first + 2).filter(([, n]) => n >= 1)
  return shown.map(([unit, n]) => Math.floor(n) + unit).join(' ')
})

/** @param {[number, string][]} units smallest first */
function scaled(units) {
  return orUnknown((value) => {
    if (value === 0) return '0'
    const [size, name] = units.findLast(([size]) => value >= size) ?? units[0] ?? [1, '']
    return `${short.format(value / size)} ${name}`
  })
}

/** The local time, with the day unless that is today. @param {Date} date */
export function clock(date) {
  const today = date.toDateString() === new Date().toDateString()
  return today ? time.format(date) : `${day.format(date)} ${time.format(date)}`
}

/** @param {number} n @param {string} one @param {string} [many] */
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`
