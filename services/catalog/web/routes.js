// Addresses. All are in the fragment, so the server has one page to serve.

/** `address("tables", name, "history")` */
export function address(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}

export function currentParts() {
  const decode = (part) => {
    try {
      return decodeURIComponent(part);
    } catch {
      return part;
    }
  };
  return location.hash.replace(/^#\/?/, "").split("/").map(decode);
}
