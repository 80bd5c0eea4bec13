// A row's texts: coloured by probability, and compared with one another.

const MOST_DIFF_CELLS = 4e6;
// Words with the space before them. A script that has no spaces goes letter by letter.
const WORD = /\s*(?:(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}])[\p{L}\p{N}\p{M}_])+|\S\p{M}*)|\s+/gu;

const textOf = (hypothesis) => hypothesis.text ?? hypothesis.pieces.join("");
const predictionOf = (row) => (row.chosen === undefined ? row.prediction : textOf(row.nbest[row.chosen]));
const placeOf = (row, index) => `${index === row.chosen ? "★ " : ""}${index + 1}`;

function token(text, percent) {
  const shade = data.shades.findIndex((least) => percent >= least);
  return make("span", { class: `shade${shade}`, title: `${Math.floor(percent)}%` }, text);
}

function coloured(hypothesis) {
  if (!hypothesis.pieces) return [hypothesis.text];
  // A token that shows nothing, such as half a character, counts toward the next.
  let carried = 100;
  return hypothesis.pieces.flatMap((piece, at) => {
    const percent = (carried * hypothesis.percents[at]) / 100;
    carried = piece ? 100 : percent;
    return piece ? [token(piece, percent)] : [];
  });
}

// The style sheet draws these words. They are no text of the page, so they are never copied.
const struckOut = (words) => make("del", { "data-words": words });

// The text `to`, with what it adds to `from` and what it leaves out.
function difference(from, to) {
  const [a, b] = [from, to].map((text) => text.match(WORD) ?? []);
  if (a.length * b.length > MOST_DIFF_CELLS) return [to];
  const [bareA, bareB] = [a, b].map((words) => words.map((word) => word.trim()));
  // common[i][j]: the length of the longest common subsequence of a[i:] and b[j:].
  const common = Array.from({ length: a.length + 1 }, () => new Uint32Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] =
        bareA[i] === bareB[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const parts = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (i < a.length && bareA[i] === bareB[j]) {
      parts.push(b[j++]);
      i++;
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1]))
      parts.push(struckOut(a[i++]));
    else parts.push(make("ins", {}, b[j++]));
  }
  return parts;
}
