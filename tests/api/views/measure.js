// Appended to a page by test_browser.py. It replaces the page with what the browser measured.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const box = (element) => element.getBoundingClientRect();
const inside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
const brightness = (color) => color.match(/\d+/g).slice(0, 3).reduce((sum, x) => sum + x / 765, 0);
const pairs = (items) => items.flatMap((a, i) => items.slice(i + 1).map((b) => [a, b]));

const tables = all("g.table").map((x) => box(x.firstChild));
const texts = all("svg text").filter((x) => x.textContent);

function crossesTable(path) {
  const points = Array.from({ length: 60 }, (_, i) =>
    path.getPointAtLength((path.getTotalLength() * i) / 59).matrixTransform(path.getScreenCTM()),
  );
  return points.some((p) => tables.some((x) => p.x > x.left + 2 && p.x < x.right - 2 && p.y > x.top && p.y < x.bottom));
}

document.body.style.background = "Canvas";
const paper = brightness(getComputedStyle(document.body).backgroundColor);
const inks = [...texts.map((x) => getComputedStyle(x).fill), ...all("td, p, pre").map((x) => getComputedStyle(x).color)];

document.body.textContent = JSON.stringify({
  title: document.title,
  headings: all("h2").map((x) => x.textContent),
  tables: tables.length,
  dark: paper < 0.5,
  contrast: Math.min(...inks.map((x) => Math.abs(brightness(x) - paper))),
  smallest: Math.min(...texts.map((x) => parseFloat(getComputedStyle(x).fontSize) * x.getScreenCTM().a)),
  faults: {
    outsiders: all("script, img, link, iframe, [src], [href]").filter((x) => x !== document.currentScript).map((x) => x.tagName),
    overflow: document.documentElement.scrollWidth > window.innerWidth,
    clipped: texts.filter((x) => !inside(box(x), box(x.closest("g.table")?.firstChild ?? x.closest("svg")))).map((x) => x.textContent),
    collisions: pairs(texts.map((x) => [box(x), x.textContent])).filter(([a, b]) => meet(a[0], b[0])).map(([a, b]) => [a[1], b[1]]),
    overlaps: pairs(tables).filter(([a, b]) => meet(a, b)).length,
    crossings: all("g.link").filter((x) => crossesTable(x.querySelector("path"))).map((x) => x.textContent),
  },
});
