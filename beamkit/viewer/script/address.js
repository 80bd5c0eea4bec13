// What is shown, as the part of the address after the #. So a view can be linked to and gone back to.
// `#17` is row 17, open, among all rows. A filtered view is like `#find=door&show=unsure&page=2`.

const USUAL_VIEW = { find: "", show: "", sort: data.sort, order: "", page: "1" };

const address = {
  view: { ...USUAL_VIEW },
  row: undefined,
  onchange: () => {},

  read(hash) {
    const given = new URLSearchParams(hash.slice(1));
    this.row = /^#\d+$/.test(hash) ? Number(hash.slice(1)) : undefined;
    this.view = Object.fromEntries(Object.entries(USUAL_VIEW).map(([name, usual]) => [name, given.get(name) ?? usual]));
    this.onchange();
  },

  go(hash, replace = hash === location.hash) {
    // A notebook's frame has no history of its own.
    if (location.protocol !== "about:") history[replace ? "replaceState" : "pushState"](null, "", hash);
    this.read(hash);
  },

  change(changes, replace) {
    const view = Object.entries({ ...this.view, page: "1", ...changes });
    this.go(`#${new URLSearchParams(view.filter(([name, value]) => String(value) !== USUAL_VIEW[name]))}`, replace);
  },

  ofRow: (row) => `${location.href.split("#")[0]}#${row.number}`,
};
