// A browser may refuse a site its storage. Then the theme and the session last until the tab is closed.

const fallback = new Map();

export function recall(name) {
  try {
    return localStorage.getItem(`yourturn.${name}`);
  } catch {
    return fallback.get(name) ?? null;
  }
}

export function remember(name, value) {
  try {
    if (value === null) localStorage.removeItem(`yourturn.${name}`);
    else localStorage.setItem(`yourturn.${name}`, value);
  } catch {
    fallback.set(name, value);
  }
}
