// Keeps the page connected: polls, asks for the token, and says when what is shown is old.
import { describe, get, hasToken, Refusal, setToken } from './api.js'
import { showCharts } from './charts.js'
import { badge, byId, el, show } from './dom.js'
import './explain.js'
import { showFleet } from './fleet.js'
import { onSubmit } from './form.js'
import { clock, duration } from './format.js'
import { History } from './history.js'
import './invalidate.js'
import { Poll } from './poll.js'
import { showSummary } from './summary.js'
import { showTraffic } from './traffic.js'

/** @import { Stats, Survey } from './types.js' */

const tones = /** @type {const} */ ({ Live: 'good', Paused: 'plain', Locked: 'plain', Disconnected: 'bad' })
const history = new History()
/** @type {{stats: Stats, at: Date} | undefined} */
let latest
/** @type {Survey | undefined} */
let survey
/** @type {keyof typeof tones | undefined} */
let state

const statsPoll = new Poll(async () => {
  const [stats, error] = await get('stats').then(
    (answer) => [answer],
    (error) => [undefined, error],
  )
  if (!statsPoll.running) return
  if (error instanceof Refusal && error.status === 401) return lock(hasToken() ? 'That token was refused.' : '')
  if (error) return disconnect(error)
  latest = { stats, at: new Date() }
  history.add(stats)
  enter('Live')
  render()
  showCharts(history.points)
}, 1000)

const surveyPoll = new Poll(async () => {
  survey = await get('survey').catch((error) => ({ tags: 0, nodes: [], ...survey, error: describe(error) }))
  if (state === 'Live') render()
}, 5000)

function render() {
  if (!latest) return
  const { stats } = latest
  const restart = history.restarted ? `, restarted at ${clock(history.restarted)}` : ''
  show(byId('uptime'), `up ${duration(Math.max(Math.round(stats.uptime_ns / 1e9), 1) * 1e9)}${restart}`)
  showSummary(stats, survey)
  showTraffic(stats)
  showFleet(stats, survey)
}

/** @param {keyof typeof tones} next */
function enter(next) {
  if (next === state) return
  state = next
  const locked = state === 'Locked'
  const shown = !locked && latest !== undefined
  document.body.dataset.state = state.toLowerCase()
  show(byId('state'), badge(state, tones[state]))
  show(byId('pause'), state === 'Paused' ? 'Resume' : 'Pause')
  if (state !== 'Disconnected') show(byId('alert'))
  // The form that had the focus is about to be hidden.
  const unlocking = shown && !byId('unlock').hidden
  byId('unlock').hidden = !locked && (shown || byId('unlock').hidden)
  for (const id of ['board', 'sections', 'pause', 'uptime']) byId(id).hidden = !shown
  byId('lock').hidden = !shown || !hasToken()
  if (unlocking) byId('board').focus()
  if (state === 'Live') surveyPoll.start()
  else surveyPoll.stop()
}

/** @param {unknown} error */
function disconnect(error) {
  enter('Disconnected')
  const age = latest ? ` These figures are from ${clock(latest.at)}.` : ''
  show(byId('alert'), el('p', {}, `No statistics: ${describe(error)}.${age} Trying again.`))
}

/** @param {string} why */
function lock(why) {
  statsPoll.stop()
  setToken('')
  enter('Locked')
  show(byId('unlock-result'), why)
  byId('token').focus()
}

onSubmit('unlock', (field, form) => {
  setToken(field('token').trim())
  form.reset()
  show(byId('unlock-result'))
  statsPoll.start()
})

byId('lock').addEventListener('click', () => {
  setToken('')
  location.reload() // which also forgets all that the token has shown
})

byId('pause').addEventListener('click', () => {
  if (state === 'Paused') return statsPoll.start()
  statsPoll.stop()
  enter('Paused')
})

statsPoll.start()
