import { config } from "zod";

// Otherwise zod tries `new Function` as it builds the first schema, which the content security policy reports.
// This is a script of its own, since an import would run after the shared chunks that hold the schemas.
config({ jitless: true });
