export const Intl = {};
