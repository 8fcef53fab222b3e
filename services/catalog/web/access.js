// What the caller may do. The server decides; this only keeps the page from offering what would be refused.

import { call } from "./api.js";

const ROLES = ["reader", "writer", "admin", "worker"];

export const access = { role: "reader", runsPipelines: false, storage: "" };

export async function loadAccess() {
  const { role, runsPipelines, storage } = await call("DescribeCluster");
  Object.assign(access, { role, runsPipelines, storage });
}

/** Why the caller cannot control pipelines in a way that needs `role`, or null if they can. */
export function refusal(role) {
  if (!access.runsPipelines) return "This server only shows a storage, and runs no pipelines.";
  return ROLES.indexOf(access.role) < ROLES.indexOf(role) ? `This needs the role ${role}.` : null;
}

/** The attributes of a control that needs `role`. */
export function needs(role) {
  const reason = refusal(role);
  return reason ? { disabled: true, title: reason } : {};
}
