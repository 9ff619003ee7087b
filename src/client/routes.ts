// All that a client needs of the endpoints at run time. The command's bundle holds the finished table.
import { type EndpointName, endpoints, splitRoute } from "../protocol/endpoints.ts";

export const ROUTES = Object.fromEntries(
  Object.entries(endpoints).map(([name, endpoint]) => [name, splitRoute(endpoint)]),
) as Record<EndpointName, { method: string; path: string }>;
