// The page and its filters live in the URL's fragment, as in #/line?user=u1, so every view has a link.

export function route() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [name, id] = path.split("/");
  return {
    name: name || "overview",
    path,
    id: decode(id),
    query: Object.fromEntries(new URLSearchParams(search)),
  };
}

function decode(text = "") {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function link(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path}${search && `?${search}`}`;
}

export const ticketLink = (id) => link(`ticket/${encodeURIComponent(id)}`);

export function withFilters(changes) {
  const { path, query } = route();
  return link(path, { ...query, ...changes });
}

export function filter(changes) {
  location.hash = withFilters(changes);
}
