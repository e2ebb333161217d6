// Number formatting.

const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, min, max) => Math.max(min, Math.min(max, value));

const formatInteger = new Intl.NumberFormat("en").format;
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Format `value` with three significant digits, or as an integer from 1,000 up. */
function formatNumber(value) {
  return Math.abs(value) >= 1000 ? formatInteger(Math.round(value)) : `${+value.toPrecision(3)}`;
}

/** Format `fraction` as a percentage. Below 1% it keeps two significant digits, and only 1 is 100%. */
function formatPercent(fraction) {
  if (fraction === null) return "–";
  if (fraction >= 0.9995 && fraction < 1) return ">99.9%";
  const decimals = fraction > 0 && fraction < 0.01 ? 1 - Math.floor(Math.log10(100 * fraction)) : 1;
  return `${(100 * fraction).toFixed(decimals)}%`;
}
