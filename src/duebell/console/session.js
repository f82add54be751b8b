// Who is signed in, and what the deployment last said of itself.

const ROLES = ["viewer", "producer", "admin"];
// Deployments behind one proxy share an origin, and must not be sent each other's keys.
const SLOT = `duebell.key ${location.pathname}`;

export const session = { status: null, clockOffset: 0 };

export const storedKey = () => sessionStorage.getItem(SLOT) ?? localStorage.getItem(SLOT);

export function storeKey(key, lasting) {
  (lasting ? localStorage : sessionStorage).setItem(SLOT, key);
}

export function forgetKey() {
  sessionStorage.removeItem(SLOT);
  localStorage.removeItem(SLOT);
  session.status = null;
}

export function noteStatus(status) {
  session.status = status;
  session.clockOffset = Date.parse(status.now) - Date.now();
}

/** By the server's clock, as the browser's may be wrong. */
export const now = () => Date.now() + session.clockOffset;

export const hasRole = (role) => ROLES.indexOf(session.status?.caller.role) >= ROLES.indexOf(role);
