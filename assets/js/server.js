// The server's plain routes. A call that fails gives null.

/** @implements {Server} */
export class Routes {
  /** @param {string} prefix */
  constructor(prefix) {
    this.prefix = new URL(prefix, document.baseURI);
  }

  /** @param {string} name @param {BodyInit} body */
  async post(name, body) {
    const reply = await fetch(new URL(name, this.prefix), { method: "POST", body });
    if (reply.status === 413)
      return Response.json({ problems: [["", "That is over the size limit."]] });
    return reply.status === 200 ? reply : null;
  }

  /** @param {string} name @param {unknown} request */
  async call(name, request) {
    try {
      const body = request instanceof Blob ? request : JSON.stringify(request);
      return (await (await this.post(name, body))?.json()) ?? null;
    } catch {
      return null;
    }
  }

  /** @param {object} request */
  view(request) {
    return this.call("view", request);
  }

  /** @param {object} request */
  steps(request) {
    return this.call("steps", request);
  }

  /** @param {object} request */
  async basis(request) {
    try {
      const reply = await this.post("basis", JSON.stringify(request));
      return reply?.headers.get("Content-Type")?.includes("octet")
        ? await reply.arrayBuffer()
        : null;
    } catch {
      return null;
    }
  }
}
