// The calls to the leader. The token is kept for this tab only.

const KEY = "slipher-visit";

export const visit = () => JSON.parse(sessionStorage.getItem(KEY));

export async function call(name, body = {}) {
  const token = visit()?.token;
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
  });
  if (response.ok) return response.json();
  if (response.status === 401 && token) askForLogin();
  if (response.status === 413) throw new Error("A script here has at most 2 MB. Run a longer one with `slipher sql -f`.");
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? response.statusText);
}

export async function logIn(login) {
  const { token } = await call("login", login);
  sessionStorage.setItem(KEY, JSON.stringify({ token, user: login.user, database: login.database }));
}

// The editor's script stays, for when its user is back.
function askForLogin() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

export function leave() {
  sessionStorage.clear();
  location.reload();
}

// The rows of each statement, as objects. Only numbers are ever put into these statements.
export async function read(...statements) {
  const { results, error } = await call("read", { sql: statements.join(";\n") });
  if (error) throw new Error(error);
  const value = (column, cell) => (column.numeric && cell !== null ? Number(cell) : cell);
  return results.map(({ columns, rows }) =>
    rows.map((row) => Object.fromEntries(columns.map((column, at) => [column.name, value(column, row[at])]))),
  );
}
