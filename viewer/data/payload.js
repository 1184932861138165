// Unpacks the data that is stored in the page.

/** @param {string} text */
function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

/** @param {string} id */
export async function unpack(id) {
  const packed = fromBase64(document.getElementById(id)?.textContent ?? '');
  const source = new ReadableStream({
    start(controller) {
      controller.enqueue(packed);
      controller.close();
    },
  });
  return new Uint8Array(await new Response(source.pipeThrough(new DecompressionStream('deflate'))).arrayBuffer());
}

/** @type {WeakMap<StoredTable, Table<any>>} */
const opened = new WeakMap();

/** The table by rows. It is empty if there is none with this key.
 * @param {StoredTable[]} tables @param {string} key @returns {Table<any>} */
export function tableIn(tables, key) {
  const stored = tables.find((table) => table.key === key);
  if (!stored) return { key, title: '', notes: [], hidden: true, columns: [], rows: [] };
  const table = opened.get(stored) ?? {
    ...stored,
    rows: (stored.columns[0]?.values ?? []).map((_, index) => {
      /** @type {Record<string, Cell>} */
      const row = {};
      for (const column of stored.columns) row[column.key] = column.values[index];
      return row;
    }),
  };
  opened.set(stored, table);
  return table;
}
