// The token, which lasts as long as the tab.

const KEY = "alluvium.token";

export function token() {
  return sessionStorage.getItem(KEY);
}

/** Whether a header can carry it. */
export function isWellFormed(text) {
  return /^[\x21-\x7e]+$/.test(text);
}

export function keepToken(text) {
  sessionStorage.setItem(KEY, text);
}

/** Moves a token out of `#token=..`, and so out of the address bar. Returns whether there was one. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return false;
  // Not form encoding: a `+` in a token is a plus.
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname);
  if (isWellFormed(given)) keepToken(given);
  return true;
}
