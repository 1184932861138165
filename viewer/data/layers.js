// A language model's layers go by their numbers, and a diffusion model's blocks by their names.

/** @param {{kind?: string | null, layer?: string | null}} subject */
export const isLayer = ({ kind, layer }) => kind !== 'copy' && Boolean(layer) && layer !== '(no layer)';

/** @param {string} layer */
export const layerTitle = (layer) => (/^\d+$/.test(layer) ? `layer ${layer}` : layer);
