// A transcript that follows a player, and seeks it when a word is clicked.

import { clock, make } from "./common.js";

const DOUBTFUL_BELOW = 0.5;
const HELD_SECONDS = 0.3; // a word stays lit through a short pause

export class TranscriptView {
  words = []; // each with its node
  lit = null;

  constructor(sheet, player) {
    Object.assign(this, { sheet, player });
    sheet.onclick = ({ target }) => getSelection().isCollapsed && this.playFrom(target);
    sheet.onkeydown = (event) => this.onKey(event);
    player.addEventListener("seeked", () => this.light());
    player.addEventListener("play", () => this.follow());
  }

  show(segments) {
    this.words = [];
    const rows = document.createDocumentFragment();
    for (const { words } of segments) {
      const line = make("p", { dir: "auto" });
      for (const word of words) {
        const node = make("span", { textContent: word.word.trim(), tabIndex: this.words.length ? -1 : 0 });
        node.role = "button";
        node.dataset.index = this.words.push({ ...word, node }) - 1;
        if (word.probability < DOUBTFUL_BELOW) {
          Object.assign(node, { className: "ls-doubtful", title: `${Math.round(100 * word.probability)}% sure` });
        }
        line.append(/^\s/.test(word.word) ? " " : "", node);
      }
      rows.append(make("div", {}, make("time", { textContent: clock(words[0].start) }), line));
    }
    this.sheet.replaceChildren(rows);
    this.sheet.scrollTop = 0;
  }

  playFrom(node) {
    const word = this.words[node.dataset.index];
    if (word) this.play(word.start);
  }

  play(seconds) {
    this.player.currentTime = seconds + 0.001;
    this.player.play().catch(() => {}); // refused when it is paused again at once
  }

  // The whole text is one stop for the Tab key.
  onKey(event) {
    const from = Number(event.target.dataset.index);
    const places = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: this.words.length - 1 };
    const node = this.words[places[event.key]]?.node;
    if (node) {
      [this.sheet.querySelector("[tabindex='0']").tabIndex, node.tabIndex] = [-1, 0];
      node.focus();
    } else if (event.key === " " && !this.player.paused) this.player.pause();
    else if (event.key === "Enter" || event.key === " ") this.playFrom(event.target);
    else return;
    event.preventDefault();
  }

  follow() {
    this.light();
    if (!this.player.paused) requestAnimationFrame(() => this.follow());
  }

  light() {
    const { sheet, player } = this;
    const word = this.words.findLast(({ start }) => start <= player.currentTime);
    const node = word && player.currentTime <= word.end + HELD_SECONDS ? word.node : null;
    if (node === this.lit) return;
    this.lit?.classList.remove("ls-current");
    (this.lit = node)?.classList.add("ls-current");
    if (!node) return;
    const top = node.getBoundingClientRect().top - sheet.getBoundingClientRect().top;
    if (top < 0 || top > sheet.clientHeight - 50) sheet.scrollTop += top - sheet.clientHeight / 3;
  }
}
