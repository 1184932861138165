// A language model's layers go by their numbers, and a diffusion model's blocks by their names.
// A name in brackets, such as `(output head)`, is of ops outside the layers.

/** @param {{kind?: string | null, layer?: string | null}} subject */
export const isLayer = ({ kind, layer }) => kind !== 'copy' && Boolean(layer) && !layer?.startsWith('(');

/** @param {string} layer */
export const layerTitle = (layer) => (/^\d+$/.test(layer) ? `layer ${layer}` : layer);
