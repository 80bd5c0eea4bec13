// A reviewer's corrections: kept in the browser, and saved as a file for --memory.

const corrections = {
  // A notebook's frame may neither store nor download.
  enabled: data.review !== null && (window.origin !== "null" || window === window.top),
  texts: new Map(), // by row number
  onchange: () => {},
  // One item for each row, so that two tabs do not write over each other's work.
  prefix: `beamkit ${data.review?.id} `,

  of(row) {
    return this.texts.get(row.number);
  },

  stored(action) {
    try {
      action(localStorage);
    } catch {
      tell("This browser cannot keep corrections across a reload. Save them before you leave.");
      window.onbeforeunload = (event) => event.preventDefault();
    }
  },

  load() {
    this.stored((storage) => {
      const keys = Object.keys(storage).filter((key) => key.startsWith(this.prefix));
      this.texts = new Map(keys.map((key) => [Number(key.slice(this.prefix.length)), JSON.parse(storage[key])]));
    });
  },

  // With no text, the correction is taken back.
  set(row, text) {
    const key = this.prefix + row.number;
    if (text === undefined) this.texts.delete(row.number);
    else this.texts.set(row.number, text);
    this.stored((storage) => (text === undefined ? storage.removeItem(key) : storage.setItem(key, JSON.stringify(text))));
    this.onchange(row);
  },

  // Every row, so that the file alone spares the next job all of them.
  lines() {
    return data.rows.toSorted((a, b) => a.number - b.number).map((row) => {
      const correction = this.of(row);
      const corrected = correction !== undefined;
      const saved = {
        ...(row.inputs ?? { text: row.input }),
        prediction: correction ?? predictionOf(row) ?? null,
        error: corrected ? null : (row.error ?? null),
        flags: corrected ? [] : row.flags.filter((flag) => flag !== "failed" && flag !== "reranked"),
        // Whether a row that came from a memory is a person's is not known.
        corrected: corrected || (row.nbest.length ? false : null),
        target_language: data.review.language ?? undefined,
      };
      return `${JSON.stringify(saved)}\n`;
    });
  },

  save() {
    const href = URL.createObjectURL(new Blob(this.lines(), { type: "application/x-ndjson" }));
    make("a", { href, download: `${data.title.replace(/\.\w+(\.gz)?$/, "")}.corrected.jsonl` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  },
};

// The box in which one row is corrected. `use` puts a text into it.
function editor(row) {
  const prediction = predictionOf(row) ?? "";
  const box = make("textarea", { dir: "auto", rows: 3, lang: data.review.language ?? "", "aria-label": "Correction" });
  box.value = corrections.of(row) ?? prediction;
  box.oninput = () => {
    // A text area has only \n, whatever it was given.
    const text = row.input.includes("\r\n") ? box.value.replaceAll("\n", "\r\n") : box.value;
    corrections.set(row, text.trim() && text !== prediction ? text : undefined);
  };
  const use = (text) => {
    box.value = text ?? prediction;
    corrections.set(row, text?.trim() ? text : undefined);
  };
  const twins = data.rows.filter((other) => other.input === row.input).length - 1;
  const element = make(
    "div",
    { class: "editor" },
    box,
    make(
      "div",
      { class: "controls" },
      button("Accept as it is", () => use(corrections.of(row) ?? prediction)),
      button("Take back", () => use(undefined)),
      twins > 0 && faint(`A memory also gives this to ${counted(twins, "other row")} with the same input.`),
    ),
  );
  return { element, use };
}
