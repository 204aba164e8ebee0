// Repeats a call while somebody is looking.

export class Poll {
  #task
  #interval
  #wanted = false
  #busy = false
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer

  /** @param {() => Promise<void>} task @param {number} interval milliseconds between one run's end and the next */
  constructor(task, interval) {
    this.#task = task
    this.#interval = interval
    document.addEventListener('visibilitychange', () => this.#run())
  }

  get running() {
    return this.#wanted
  }

  start() {
    this.#wanted = true
    this.#run()
  }

  stop() {
    this.#wanted = false
  }

  async #run() {
    // One call at a time: a slow server gets no queue of them, and answers cannot arrive out of order.
    if (this.#busy || !this.#wanted || document.hidden) return
    clearTimeout(this.#timer)
    this.#busy = true
    try {
      await this.#task()
    } finally {
      this.#busy = false
      this.#timer = setTimeout(() => this.#run(), this.#interval)
    }
  }
}
