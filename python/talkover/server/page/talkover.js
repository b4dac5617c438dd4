// The talkover browser client: one module with no dependencies. MIT licence. The manual is docs/browser.md.

const RATE = 16000; // Hz, both ways
const BLOCK = 320; // samples in an uplink frame: 20 ms, since the server hears nothing until a frame is full
const MARGIN = 0.08; // s of audio in hand when playback starts, to ride out network jitter
const MAX_BACKLOG = 2; // s of unplayed duplex audio beyond which it is stale, and dropped
const AUDIBLE = 300; // PCM16 magnitude at which a reply has begun; providers lead in with near silence
const VOICED = 0.01; // RMS (-40 dBFS) under which the microphone holds no speech
const CONNECT_MS = 15000; // for the socket, the token and the provider together
const BEAT_MS = 5000; // one quiet beat earns a ping
const DEAD_BEATS = 3; // quiet beats that mean the connection is gone
const MAX_PAYLOAD = 256 * 1024; // bytes: the protocol's cap

/** `code` says what went wrong; docs/browser.md lists the codes. */
export class TalkoverError extends Error {
  constructor(code, message, options) {
    super(message, options);
    this.name = "TalkoverError";
    this.code = code;
  }
}

// Frames

export const Type = Object.freeze({
  AUTH: 1,
  AUDIO: 2,
  END: 3,
  TEXT: 4,
  STATUS: 5,
  MCP: 6,
  SPEAK: 7,
  LISTEN: 8,
  EMOJI: 9,
  IMAGE: 10,
});

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const START = encoder.encode("##START");
const END = encoder.encode("##END");
const HEADER = 20;
const CONNECTION = "00000000";

/** Where `marker` next occurs in `bytes`, or -1. */
function find(bytes, marker, from) {
  for (let at = from; (at = bytes.indexOf(marker[0], at)) >= 0; at++) {
    if (marker.every((byte, i) => bytes[at + i] === byte)) return at;
  }
  return -1;
}

/** One frame. A payload is text or bytes; an end marker in text, JSON or PCM is defused. */
export function encodeFrame(type, taskId, seq, payload = "") {
  if (typeof payload === "string") {
    const isJson = type === Type.MCP || type === Type.LISTEN;
    payload = encoder.encode(payload.replaceAll("##END", isJson ? "#\\u0023END" : "## END"));
  }
  if (payload.length > MAX_PAYLOAD) {
    throw new TalkoverError("usage", `a message holds at most ${MAX_PAYLOAD} bytes, not ${payload.length}`);
  }
  const frame = new Uint8Array(HEADER + payload.length + END.length);
  frame.set(START);
  frame[7] = type;
  frame.set(encoder.encode(taskId + String(seq % 10000).padStart(4, "0")), 8);
  frame.set(payload, HEADER);
  if (type === Type.AUDIO) {
    // Of the two "#", the one at an even offset is a sample's low byte.
    for (let at = HEADER; (at = find(frame, END, at)) >= 0;) frame[at + (at % 2)] = 0x22;
  }
  frame.set(END, HEADER + payload.length);
  return frame;
}

/** Cuts a downlink with PCM audio into frames, however its bytes were split. */
export class FrameReader {
  #store = new Uint8Array(8192);
  #length = 0;
  #scanned = HEADER;

  /** The frames that `chunk` completes, each `{type, taskId, seq, payload}`. */
  push(chunk) {
    if (this.#length + chunk.length > this.#store.length) {
      const old = this.#store;
      this.#store = new Uint8Array(2 * (this.#length + chunk.length));
      this.#store.set(old);
    }
    this.#store.set(chunk, this.#length);
    let bytes = this.#store.subarray(0, this.#length + chunk.length);
    const frames = [];
    for (;;) {
      const start = find(bytes, START, 0);
      bytes = bytes.subarray(start < 0 ? 1 - START.length : start);
      const end = start < 0 ? -1 : this.#findEnd(bytes);
      if (end < 0) break;
      frames.push({
        type: bytes[7],
        taskId: decoder.decode(bytes.subarray(8, 16)),
        seq: Number(decoder.decode(bytes.subarray(16, HEADER))),
        payload: bytes.slice(HEADER, end),
      });
      bytes = bytes.subarray(end + END.length);
      this.#scanned = HEADER;
    }
    if (bytes.length > HEADER + MAX_PAYLOAD + END.length + START.length) {
      throw new TalkoverError("protocol", "the server sent a frame that is too large");
    }
    if (bytes.byteOffset) this.#store.set(bytes);
    this.#length = bytes.length;
    return frames;
  }

  /** PCM can hold the end marker by chance, so there a match counts only if what follows it fits. */
  #findEnd(bytes) {
    for (let at; (at = find(bytes, END, this.#scanned)) >= 0; this.#scanned = at + 1) {
      if (bytes[7] !== Type.AUDIO) return at;
      const next = bytes.subarray(at + END.length, at + END.length + START.length);
      if (next.every((byte, i) => byte === START[i])) {
        this.#scanned = at;
        return next.length === START.length || at % 2 === 0 ? at : -1;
      }
    }
    this.#scanned = Math.max(this.#scanned, bytes.length - END.length + 1);
    return -1;
  }
}

// Audio. The context runs at the hardware's rate, because Firefox and Safari cannot always feed a microphone to one
// at another, so both directions are resampled here.

/** A streaming windowed-sinc resampler. The worklet gets its source text, so it refers to nothing outside. */
export class Resampler {
  constructor(from, to) {
    const gcd = (a, b) => (b ? gcd(b, a % b) : a);
    const cutoff = 0.9 * Math.min(1, to / from); // of the input's Nyquist frequency
    const half = Math.ceil(24 / cutoff); // 24 zero crossings a side: 70 dB down, under 2 ms late
    this.step = from / gcd(from, to);
    this.kernels = Array.from({ length: to / gcd(from, to) }, (_, phase) =>
      Float32Array.from({ length: 2 * half }, (_, tap) => {
        const x = Math.PI * (tap - half + 1 - (phase * gcd(from, to)) / to);
        const blackman = 0.42 + 0.5 * Math.cos(x / half) + 0.08 * Math.cos((2 * x) / half);
        return blackman * (x ? Math.sin(cutoff * x) / x : cutoff);
      }),
    );
    this.held = new Float32Array(2 * half - 1);
    this.position = 0; // of the next output in `held`, in phases
  }

  process(samples) {
    const { kernels, step } = this;
    const input = new Float32Array(this.held.length + samples.length);
    input.set(this.held);
    input.set(samples, this.held.length);
    const span = samples.length * kernels.length;
    const output = new Float32Array(Math.max(0, Math.ceil((span - this.position) / step)));
    for (let i = 0; i < output.length; i++, this.position += step) {
      const kernel = kernels[this.position % kernels.length];
      const first = Math.floor(this.position / kernels.length);
      let sum = 0;
      for (let tap = 0; tap < kernel.length; tap++) sum += kernel[tap] * input[first + tap];
      output[i] = sum;
    }
    this.position -= span;
    this.held.set(input.subarray(samples.length));
    return output;
  }
}

/** Runs on the audio thread, from its source text: posts the microphone as blocks of PCM16. */
function captureWorklet(Resampler, rate, size) {
  registerProcessor(
    "talkover-capture",
    class extends AudioWorkletProcessor {
      constructor() {
        super();
        this.resampler = new Resampler(sampleRate, rate);
        this.block = new Int16Array(size);
        this.filled = 0;
      }

      process([[samples]]) {
        for (const sample of this.resampler.process(samples ?? new Float32Array(128))) {
          this.block[this.filled++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
          if (this.filled === size) {
            this.port.postMessage(this.block);
            this.filled = 0;
          }
        }
        return true;
      }
    },
  );
}

const rms = (samples) =>
  Math.sqrt(samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length);

async function askForMicrophone() {
  if (!isSecureContext) {
    throw new TalkoverError("insecure", "a browser gives the microphone only to pages on HTTPS or localhost");
  }
  const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true };
  try {
    return await navigator.mediaDevices.getUserMedia({ audio });
  } catch (cause) {
    if (cause.name === "NotAllowedError")
      throw new TalkoverError("denied", "the microphone was refused", { cause });
    throw new TalkoverError("microphone", `no microphone could be opened: ${cause.message}`, { cause });
  }
}

async function capture(context, stream, onBlock) {
  const source = `(${captureWorklet})(${Resampler}, ${RATE}, ${BLOCK})`;
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  await context.audioWorklet.addModule(url).finally(() => URL.revokeObjectURL(url));
  const node = new AudioWorkletNode(context, "talkover-capture", {
    channelCount: 1,
    channelCountMode: "explicit",
  });
  node.port.onmessage = ({ data }) => onBlock(data);
  const microphone = context.createMediaStreamSource(stream);
  microphone.connect(node).connect(context.destination); // its output is silent; Safari runs only connected nodes
  return microphone;
}

/** Plays PCM16 without seams: each piece starts on the very sample at which the last one ends. */
export class Player {
  #context;
  #analyser;
  #resampler;
  #queue = []; // of {node, then}
  #end = 0; // of the queued audio, in the context's samples

  constructor(context) {
    this.#context = context;
    this.#analyser = new AnalyserNode(context, { fftSize: 1024 });
    this.#analyser.connect(context.destination);
    this.#resampler = new Resampler(RATE, context.sampleRate);
  }

  /** Seconds queued. */
  get backlog() {
    return Math.max(0, this.#end / this.#context.sampleRate - this.#context.currentTime);
  }

  get level() {
    const samples = new Float32Array(this.#analyser.fftSize);
    this.#analyser.getFloatTimeDomainData(samples);
    return rms(samples);
  }

  play(pcm) {
    const { currentTime, sampleRate } = this.#context;
    const samples = this.#resampler.process(Float32Array.from(pcm, (sample) => sample / 32768));
    if (!samples.length) return;
    if (!this.backlog) this.#end = Math.ceil((currentTime + MARGIN) * sampleRate);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(samples, 0);
    const piece = { node: new AudioBufferSourceNode(this.#context, { buffer }), then: [] };
    piece.node.onended = () => {
      for (const { then } of this.#queue.splice(0, this.#queue.indexOf(piece) + 1))
        then.forEach((act) => act());
    };
    piece.node.connect(this.#analyser);
    piece.node.start(this.#end / sampleRate);
    this.#queue.push(piece);
    this.#end += samples.length;
  }

  /** Play a stream that never pauses. Delay from a stall or a drifting clock is taken out of its silences. */
  playLive(pcm) {
    if (this.backlog > MAX_BACKLOG) this.flush();
    const excess = pcm.some(Boolean) ? 0 : Math.max(0, Math.round((this.backlog - MARGIN) * RATE));
    this.play(pcm.subarray(excess));
  }

  /** Call `act` once all that is queued has played, unless it is flushed first. */
  after(act) {
    if (this.#queue.length) this.#queue.at(-1).then.push(act);
    else act();
  }

  flush() {
    for (const { node } of this.#queue.splice(0)) node.stop();
    this.#end = 0;
    this.#resampler.held.fill(0);
  }
}

/** Times a turn, in milliseconds, from the last sound of the user to the first of the reply. */
class Stopwatch {
  #loudest = 0;
  #lastVoice = null;
  #spoke = null;
  #heard = null;

  /** Speech is what comes within 20 dB of the loudest recent block, so steady noise does not count. */
  listen(level) {
    this.#loudest = Math.max(level, this.#loudest * 0.998);
    if (level > Math.max(VOICED, this.#loudest / 10)) this.#lastVoice = performance.now();
  }

  start(at = performance.now()) {
    [this.#spoke, this.#heard] = [at, null];
  }

  startAtLastVoice() {
    this.start(this.#lastVoice);
  }

  transcribed() {
    this.#heard = performance.now();
  }

  get running() {
    return this.#spoke !== null;
  }

  stop(playback) {
    const [spoke, heard, now] = [this.#spoke, this.#heard, performance.now()];
    this.start(null);
    return {
      transcript: heard && heard - spoke,
      reply: now - (heard ?? spoke),
      playback,
      total: now - spoke + playback,
    };
  }
}

// Calls

const newTaskId = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(16).padStart(8, "0");

/** One connection to a gateway. A call that has closed stays closed: make another to redial. */
export class Call extends EventTarget {
  /** While true, silence is sent in place of the microphone. */
  muted = false;

  #options;
  #state = "new";
  #opening = null; // {resolve, reject} of `connect`
  #socket;
  #context;
  #stream;
  #source; // kept, or Firefox collects the node and the microphone falls silent
  #player;
  #timers = [];
  #reader = new FrameReader();
  #stopwatch = new Stopwatch();
  #delegations = new Set();
  #quietBeats = 0;
  #level = 0;
  #seq = 0;
  #speakingId = null; // the turn that the microphone feeds
  #replyId = null; // the turn whose reply is wanted

  constructor({ token, mode = "duplex", url, microphone = true, tools = {}, params = {} }) {
    super();
    if (!["duplex", "vad", "manual"].includes(mode)) throw new TalkoverError("usage", `unknown mode ${mode}`);
    if (!token) throw new TalkoverError("usage", "a call needs a token");
    const pairs = Object.entries({ ...params, mode, format: "pcm", input_audio_format: "pcm" });
    const fields = [token, ...pairs.map((pair) => pair.join(":"))];
    if (fields.some((field) => field.includes("#") || field.startsWith("END"))) {
      throw new TalkoverError("usage", "a token or parameter cannot contain # or begin with END");
    }
    url ??= new URL("duplex/ws", import.meta.url).href.replace(/^http/, "ws");
    this.#options = { auth: fields.join("##"), mode, url, microphone, tools };
  }

  get mode() {
    return this.#options.mode;
  }

  /** "new", "connecting", "open" or "closed". */
  get state() {
    return this.#state;
  }

  /** The RMS of each side just now, from 0 to 1. */
  get levels() {
    const open = this.#state === "open";
    return { microphone: open && this.#speakingId ? this.#level : 0, speaker: open ? this.#player.level : 0 };
  }

  /** Resolves once the gateway listens. Call it from a click or key press, or the browser will play no sound. */
  connect() {
    this.#require("new");
    this.#state = "connecting";
    return new Promise((resolve, reject) => {
      this.#opening = { resolve, reject };
      this.#dial().catch((error) => this.#finish(error));
    });
  }

  /** Hang up and release the microphone. A pending `connect` rejects with the code "closed". */
  close() {
    if (this.#state === "open") this.#send(Type.STATUS, CONNECTION, "##DISCONNECT");
    this.#finish(null);
  }

  /** Manual mode: cut off any reply and send the microphone until `endTurn`. */
  startTurn() {
    this.#require("open", "manual");
    if (!this.#stream) throw new TalkoverError("usage", "this call has no microphone");
    this.#cutReply();
    this.#listen({ interrupt: true });
  }

  /** Manual mode: the user has finished. */
  endTurn() {
    this.#require("open", "manual");
    if (!this.#speakingId) return;
    this.#send(Type.END, this.#speakingId, "", this.#seq);
    [this.#replyId, this.#speakingId] = [this.#speakingId, null];
    this.#stopwatch.start();
  }

  /** Ask in writing. Not in duplex mode. */
  sendText(text) {
    this.#request(Type.TEXT, text);
  }

  /** Have `text` spoken as it is written. Not in duplex mode. */
  speak(text) {
    this.#request(Type.SPEAK, text);
  }

  #require(state, ...modes) {
    if (this.#state !== state) throw new TalkoverError("usage", `the call is ${this.#state}, not ${state}`);
    if (modes.length && !modes.includes(this.mode)) {
      throw new TalkoverError("usage", `this needs ${modes.join(" or ")} mode, not ${this.mode}`);
    }
  }

  async #dial() {
    this.#context = new AudioContext({ latencyHint: "interactive" });
    this.#player = new Player(this.#context);
    if (this.#options.microphone) {
      this.#stream = await askForMicrophone();
      if (this.#state === "closed") return this.#releaseMicrophone();
      const [track] = this.#stream.getAudioTracks();
      track.onended = () => this.#finish(new TalkoverError("microphone", "the microphone was disconnected"));
      this.#source = await capture(this.#context, this.#stream, (block) => this.#onMicrophone(block));
      if (this.#state === "closed") return;
    }
    // Allowed now by the click or by the live microphone. It rejects only if the call closes first.
    this.#context.resume().catch(() => {});
    const { url, auth } = this.#options;
    const unreachable = new TalkoverError("unreachable", `no gateway answers at ${url}`);
    const dropped = new TalkoverError("dropped", "the connection to the gateway was lost");
    this.#socket = Object.assign(new WebSocket(url), {
      binaryType: "arraybuffer",
      onopen: () => this.#send(Type.AUTH, CONNECTION, auth),
      onmessage: ({ data }) => this.#onBytes(new Uint8Array(data)),
      onclose: () => this.#finish(this.#opening ? unreachable : dropped),
    });
    const beat = () => {
      if (this.#opening) return;
      if (this.#quietBeats >= DEAD_BEATS) this.#finish(dropped);
      else if (this.#quietBeats++) this.#send(Type.STATUS, CONNECTION, "##PING");
    };
    this.#timers = [
      setTimeout(() => this.#opening && this.#finish(unreachable), CONNECT_MS),
      setInterval(beat, BEAT_MS),
    ];
  }

  #open() {
    if (this.#state !== "connecting") return;
    this.#state = "open";
    if (this.mode === "duplex") this.#speakingId = this.#replyId = "duplex00";
    if (this.mode === "vad") this.#listen();
    this.#opening.resolve();
    this.#opening = null;
  }

  #finish(error) {
    if (this.#state === "closed") return;
    const wasOpen = this.#state === "open";
    this.#state = "closed";
    this.#timers.forEach(clearTimeout);
    this.#socket?.close();
    this.#releaseMicrophone();
    this.#player?.flush();
    this.#context?.close();
    this.#opening?.reject(error ?? new TalkoverError("closed", "the call was closed before it opened"));
    if (wasOpen) this.#emit("close", { error });
  }

  #releaseMicrophone() {
    this.#source?.disconnect();
    this.#stream?.getTracks().forEach((track) => track.stop());
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #send(type, taskId, payload, seq = 0) {
    if (this.#socket.readyState === WebSocket.OPEN)
      this.#socket.send(encodeFrame(type, taskId, seq, payload));
  }

  #listen(extra) {
    if (!this.#stream) return;
    [this.#speakingId, this.#seq] = [newTaskId(), 0];
    const start = { taskid: this.#speakingId, type: "listen", state: "start", ...extra };
    this.#send(Type.LISTEN, this.#speakingId, JSON.stringify(start));
  }

  #request(type, text) {
    this.#require("open", "manual", "vad");
    const id = newTaskId();
    this.#send(type, id, text);
    if (type === Type.TEXT) this.#send(Type.END, id, "", 1);
    this.#cutReply();
    [this.#replyId, this.#speakingId] = [id, null];
    this.#stopwatch.start();
    if (this.mode === "vad") this.#listen();
  }

  #cutReply() {
    this.#player.flush();
    this.#stopwatch.start(null);
    this.#endReply(true);
  }

  #endReply(interrupted) {
    if (!this.#replyId) return;
    this.#replyId = null;
    this.#emit("replyend", { interrupted });
  }

  #onMicrophone(block) {
    if (this.muted) block.fill(0);
    this.#level = rms(block) / 32768;
    this.#stopwatch.listen(this.#level);
    if (this.#speakingId) this.#send(Type.AUDIO, this.#speakingId, new Uint8Array(block.buffer), this.#seq++);
  }

  #onBytes(bytes) {
    this.#quietBeats = 0;
    try {
      for (const frame of this.#reader.push(bytes)) if (this.#state !== "closed") this.#onFrame(frame);
    } catch (cause) {
      this.#finish(
        new TalkoverError("protocol", `the gateway broke the protocol: ${cause.message}`, { cause }),
      );
    }
  }

  #onFrame({ type, taskId, payload }) {
    const duplex = this.mode === "duplex";
    const wanted = duplex || taskId === this.#replyId;
    if (type === Type.AUDIO)
      return wanted && this.#onAudio(new Int16Array(payload.buffer, 0, payload.length >> 1));
    const text = decoder.decode(payload);
    switch (type) {
      case Type.STATUS:
        return this.#onStatus(text, wanted);
      case Type.LISTEN:
        return duplex ? this.#open() : this.#onListen(JSON.parse(text).state, taskId);
      case Type.MCP:
        return this.#onTool(JSON.parse(text), taskId);
      case Type.EMOJI:
        return this.#emit("emoji", JSON.parse(text));
      case Type.TEXT:
        // Duplex text follows its audio. Elsewhere it runs ahead, so it waits for the voice.
        if (duplex) return this.#emit("reply", { text });
        return wanted && this.#player.after(() => this.#emit("reply", { text }));
      case Type.END:
        if (duplex) return this.#emit("replyend", { interrupted: null });
        if (this.mode === "vad" && taskId === this.#speakingId) this.#listen(); // the turn failed
        return wanted && this.#player.after(() => taskId === this.#replyId && this.#endReply(false));
    }
  }

  #onAudio(pcm) {
    if (this.mode === "duplex") this.#player.playLive(pcm);
    else this.#player.play(pcm);
    const onset = pcm.findIndex((sample) => Math.abs(sample) > AUDIBLE);
    // Ask for `outputLatency` only when it is needed: Firefox can hang on it while its audio is starting.
    if (onset < 0 || !this.#stopwatch.running) return;
    const wait = this.#player.backlog - (pcm.length - onset) / RATE + (this.#context.outputLatency ?? 0);
    this.#emit("latency", this.#stopwatch.stop(1000 * Math.max(0, wait)));
  }

  #onListen(state, taskId) {
    if (this.mode !== "vad" || taskId !== this.#speakingId) return;
    if (state === "detecting") this.#cutReply();
    if (state === "stop") {
      this.#replyId = taskId;
      this.#stopwatch.startAtLastVoice();
      this.#listen(); // at once, so that the user can talk over the reply
    }
  }

  #onStatus(status, wanted) {
    const [, kind, rest] = /^##(ERROR:|INFO:认证成功|INFO:prompt:|INFO:delegation:)(.*)/s.exec(status) ?? [];
    if (kind === "INFO:认证成功") {
      const services = this.#options.tools; // JSON leaves out each `run`
      const register = JSON.stringify({ type: "register", data: { services } });
      if (Object.keys(services).length) this.#send(Type.MCP, "mcp00001", register);
      if (this.mode !== "duplex") this.#open();
    } else if (kind === "INFO:prompt:") {
      if (this.mode === "duplex") this.#stopwatch.startAtLastVoice();
      if (wanted) this.#stopwatch.transcribed();
      this.#emit("transcript", { text: rest.trim() });
    } else if (kind === "INFO:delegation:") {
      const id = rest.slice(rest.indexOf(":"));
      if (rest.startsWith("start")) this.#delegations.add(id);
      else this.#delegations.delete(id);
      this.#emit("busy", { busy: this.#delegations.size > 0 });
    } else if (kind === "ERROR:" && this.#opening) {
      this.#finish(
        new TalkoverError(/^(invalid token|unknown character)/.test(rest) ? "token" : "gateway", rest),
      );
    } else if (kind === "ERROR:") {
      this.#emit("error", { error: new TalkoverError("gateway", rest) });
    }
  }

  async #onTool({ type, data }, taskId) {
    if (type !== "call") return;
    const answer = (result) =>
      this.#send(
        Type.MCP,
        taskId,
        JSON.stringify({ type: "result", data: { call_id: data.call_id, result } }),
      );
    try {
      if (!Object.hasOwn(this.#options.tools, data.method)) throw new Error(`unknown tool ${data.method}`);
      answer({ success: true, data: (await this.#options.tools[data.method].run(data.params)) ?? null });
    } catch (error) {
      answer({ success: false, error: String(error?.message ?? error) });
    }
  }
}
