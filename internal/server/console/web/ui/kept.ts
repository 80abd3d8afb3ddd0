// What the browser keeps. Each name has a version. A browser that refuses storage only forgets.

export interface Kept { get(): string | null; set(value: string | null): void }

function kept(storage: () => Storage, name: string): Kept {
  return {
    get() {
      try {
        return storage().getItem(name);
      } catch {
        return null;
      }
    },
    set(value) {
      try {
        if (value === null) storage().removeItem(name);
        else storage().setItem(name, value);
      } catch {
        // The page works without it.
      }
    },
  };
}

/** These two end with the tab, or on signing out. */
export const keptKey = kept(() => sessionStorage, "paddock.v1.key");
export const keptScript = kept(() => sessionStorage, "paddock.v1.script");
export const keptTheme = kept(() => localStorage, "paddock.v1.theme");
