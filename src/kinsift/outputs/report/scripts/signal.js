// Lets a part of the page follow another, which need not know of it.

export class Signal {
  #listeners = [];

  listen(listener) {
    this.#listeners.push(listener);
  }

  send(...values) {
    return Promise.all(this.#listeners.map((listener) => listener(...values)));
  }
}
