import { config } from "zod";

// Otherwise zod tries `new Function` as it builds the first schema, which the content security policy reports.
config({ jitless: true });
