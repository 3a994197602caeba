// The theme. This module runs before the first paint, so that a chosen theme never flashes.
const key = "picokafka.theme";

export const themes = ["system", "light", "dark"];

export const currentTheme = () => document.documentElement.dataset.theme;

/** @param {string} theme */
export function chooseTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem(key, theme);
}

document.documentElement.dataset.theme = themes.find(theme => theme === localStorage.getItem(key)) ?? "system";
