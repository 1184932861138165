import { unpack } from './data/payload.js';
import { startShell } from './shell.js';

async function main() {
  const loading = /** @type {HTMLElement} */ (document.getElementById('loading'));
  try {
    startShell(JSON.parse(new TextDecoder().decode(await unpack('page-data'))));
    loading.remove();
  } catch (error) {
    loading.textContent =
      typeof DecompressionStream === 'undefined'
        ? 'This browser is too old for the page. It needs Chrome 104, Firefox 113 or Safari 16.4.'
        : 'The data in this page is damaged. Make the page again with opscope view.';
    throw error;
  }
}

main();
