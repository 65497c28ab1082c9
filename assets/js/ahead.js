// The panels of the steps around the cursor, fetched beforehand so that stepping does not wait.

const NEAR = 6; // steps on each side that are fetched even while the visitor keeps moving

export class StepsAhead {
  /** @type {Map<number, Drawn>} */
  steps = new Map();
  /** All that the steps depend on. */
  key = "";
  fetching = false;
  /** The key for which the server could draw nothing. */
  failed = "";

  /** @param {Server} server @param {() => void} arrived is called after each reply */
  constructor(server, arrived) {
    this.server = server;
    this.arrived = arrived;
  }

  /** Forgets the steps unless they were drawn for `key`. @param {string} key */
  require(key) {
    if (key !== this.key) [this.key, this.steps] = [key, new Map()];
  }

  /** Asks for the nearest steps that are not here, and for both ends.
   * @param {() => object} request @param {number} cursor @param {Facts} facts
   * @param {boolean} resting */
  async fetch(request, cursor, { count = 0, reach = 0 }, resting) {
    if (this.fetching || !reach || this.failed === this.key) return;
    const around = Array.from({ length: reach }, (_, n) => [cursor + n + 1, cursor - n - 1]).flat();
    const order = [cursor, ...around.slice(0, 2 * NEAR), 0, count - 1, ...around.slice(2 * NEAR)];
    const cursors = [...new Set(order)].filter(
      (at) => at >= 0 && at < count && !this.steps.has(at),
    );
    const needed = resting ? cursors.length : cursors.some((at) => Math.abs(at - cursor) <= NEAR);
    if (!needed) return;
    const [key, steps] = [this.key, this.steps];
    this.fetching = true;
    const drawn = Object.entries((await this.server.steps({ ...request(), cursors }))?.steps ?? {});
    this.fetching = false;
    for (const [at, step] of drawn) steps.set(Number(at), step);
    if (!drawn.length) this.failed = key;
    this.arrived();
  }
}
