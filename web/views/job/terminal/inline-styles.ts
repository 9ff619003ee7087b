// xterm.js writes <style> elements and style attributes, which the content security policy forbids. While a terminal is
// open, those go through the CSS object model instead, so that the policy need not allow inline styles. Its option
// `documentOverride` would be tidier, but the rows and the scroll bar of version 6.0 ignore it.

/** Returns the function that undoes it, and removes the styles. */
export function divertInlineStyles(): () => void {
  const create = document.createElement.bind(document);
  const sheets: CSSStyleSheet[] = [];
  const createElement = (tag: string) => {
    if (tag !== "style") return Object.assign(create(tag), { setAttribute });
    const sheet = new CSSStyleSheet();
    sheets.push(sheet);
    document.adoptedStyleSheets.push(sheet);
    return Object.defineProperty(create("template"), "textContent", { set: (css: string) => sheet.replaceSync(css) });
  };
  Object.assign(document, { createElement });
  return () => {
    Reflect.deleteProperty(document, "createElement");
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => !sheets.includes(sheet));
  };
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}
