// Seeded choices.

/** A sequence of choices that depends on nothing but its seed. */
export class Random {
  #state = 0x811c9dc5

  /** @param {string} seed */
  constructor(seed) {
    for (let i = 0; i < seed.length; i++) this.#state = Math.imul(this.#state ^ seed.charCodeAt(i), 0x01000193)
  }

  /** Returns a whole number in [0, n), by mulberry32. @param {number} n */
  below(n) {
    this.#state = (this.#state + 0x6d2b79f5) | 0
    let t = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1)
    t ^= t + Math.imul(t ^ (t >>> 7), t | 61)
    return Math.floor((((t ^ (t >>> 14)) >>> 0) / 2 ** 32) * n)
  }

  /** @param {number} n */
  oneIn(n) {
    return this.below(n) === 0
  }

  /** @template T @param {readonly T[]} list @returns {T} */
  pick(list) {
    const item = list[this.below(list.length)]
    if (item === undefined) throw new Error('there is nothing to pick from')
    return item
  }

  /** @template T @param {readonly T[]} list @returns {T[]} */
  shuffled(list) {
    /** @type {T[]} */
    const out = []
    for (const item of list) out.splice(this.below(out.length + 1), 0, item)
    return out
  }
}
