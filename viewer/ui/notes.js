// A report's notes speak of the command's options. Where the page has a control for the same, they name that.

/** @type {[RegExp, string][]} */
const IN_PAGE_WORDS = [
  [/Pick one with --context N\./, 'Pick one in the menu of phases, at the top.'],
  [/or start later with --from\./, 'or sum up a later range in the timeline.'],
  [/; --requests lists them all\./, '; `opscope report --requests` lists them all.'],
  [/give several captures with --vs, or use --run 5\./, 'make the page with `opscope view A1 A2 --vs B1 B2`.'],
  [/--compute counts those too\./, 'The view Roofline counts those too.'],
  [/or give them with --roof\./, 'or make the page with `opscope view --roof`.'],
  [/given with --from and --until,/, 'made with `opscope view --from … --until …`,'],
  [
    /give --from and --until, or raise --max-spans\./,
    'make a page with `opscope view --from … --until …`, or raise its --max-spans.',
  ],
];

/** @param {string} note */
export const inPageWords = (note) =>
  IN_PAGE_WORDS.reduce((text, [option, control]) => text.replace(option, control), note);
