// One shell's bytes, both ways, over as many connections as it takes. It follows
// "Resuming" in docs/api.md.

/** @typedef {{session: string, started: string}} Shell */
/**
 * @typedef {{type: "session_info", session_id: string, started_at: string, offset: number,
 *   dropped: number, written: number, input_offset: number, input_window: number}} SessionInfo
 */

const pieceSize = 32 << 10;
/** This is well under the 1 MiB by which a program may run ahead. */
const ackEvery = 64 << 10;

/**
 * @param {SessionInfo} info
 * @returns {string} what its shell is remembered as
 */
export function nameOf(info) {
  return `${info.session_id} ${info.started_at}`;
}

export class Stream {
  /** @type {Shell | undefined} is unset until a new shell has started */
  shell;
  #attachment = [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(16)).join("-");
  #spares;
  #send;
  #fresh = true;
  /** These are offsets in the output. What is before #past was written before this page attached. */
  #received = 0;
  #drawn = 0;
  #acked = 0;
  #past = 0;
  /** @type {Uint8Array<ArrayBuffer>} input from #base on, of which #sent bytes have gone out on this connection */
  #input = new Uint8Array();
  #base = 0;
  #sent = 0;
  /** It is 0 between connections. */
  #window = 0;

  /**
   * @param {Shell | undefined} shell
   * @param {string[]} spares name the shells of which a free one will do in place of a new one
   * @param {(message: Uint8Array<ArrayBuffer> | {type: "ack", offset: number}) => void} send
   */
  constructor(shell, spares, send) {
    this.shell = shell;
    this.#spares = spares;
    this.#send = send;
  }

  /** @returns {boolean} whether it has yet to reach its shell */
  get fresh() {
    return this.#fresh;
  }

  /** @returns {boolean} whether what is being drawn was written before this page attached */
  get replaying() {
    return this.#drawn < this.#past;
  }

  /** @returns {Record<string, string>} the parameters of the next connection */
  resume() {
    this.#window = 0;
    return { ...(this.shell ?? { spares: this.#spares.join() }), attachment: this.#attachment, offset: String(this.#received) };
  }

  /** @param {SessionInfo} info */
  greeted(info) {
    if (this.#fresh && (this.shell || this.#spares.includes(nameOf(info)))) this.#past = info.written;
    this.#fresh = false;
    this.shell = { session: info.session_id, started: info.started_at };
    this.#received = this.#acked = info.offset;
    // A machine that has forgotten this page may have had any of its input, so none is sent again.
    this.#input = this.#input.subarray(info.input_offset < this.#base ? this.#input.length : info.input_offset - this.#base);
    [this.#base, this.#sent, this.#window] = [info.input_offset, 0, info.input_window];
    this.#flush();
  }

  /**
   * Counts output. The machine sends more as this is drawn.
   * @param {number} length
   * @returns {() => void} to call once it has been drawn
   */
  output(length) {
    const end = (this.#received += length);
    return () => {
      this.#drawn = end;
      if (end - this.#acked < ackEvery || !this.#window) return;
      this.#acked = end;
      this.#send({ type: "ack", offset: end });
    };
  }

  /** @param {Uint8Array} bytes */
  type(bytes) {
    const joined = new Uint8Array(this.#input.length + bytes.length);
    joined.set(this.#input);
    joined.set(bytes, this.#input.length);
    this.#input = joined;
    this.#flush();
  }

  /** @returns {number} how much input the machine has yet to take */
  get waiting() {
    return this.#input.length;
  }

  /** @param {number} offset of the input that the machine has taken */
  taken(offset) {
    const length = Math.max(0, Math.min(offset - this.#base, this.#sent));
    this.#input = this.#input.subarray(length);
    this.#base += length;
    this.#sent -= length;
    this.#flush();
  }

  #flush() {
    for (const end = Math.min(this.#input.length, this.#window); this.#sent < end; ) {
      const piece = this.#input.subarray(this.#sent, Math.min(end, this.#sent + pieceSize));
      this.#sent += piece.length;
      this.#send(piece);
    }
  }
}
