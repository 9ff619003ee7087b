// What would break a program that was written against an earlier JSON Schema or OpenAPI document.

const LOWER_BOUNDS = ["minimum", "exclusiveMinimum", "minLength", "minItems"];
const UPPER_BOUNDS = ["maximum", "exclusiveMaximum", "maxLength", "maxItems"];

/** A schema as a list of plain alternatives, with references followed. */
function alternativesOf(schema = {}, root) {
  if (schema.$ref) {
    const target = schema.$ref
      .split("/")
      .slice(1)
      .reduce((node, name) => node[name], root);
    return alternativesOf(target, root);
  }
  const { anyOf, oneOf, allOf, ...own } = schema;
  if (allOf) return [Object.assign(own, ...allOf.map((part) => alternativesOf(part, root)[0]))];
  if (anyOf ?? oneOf) return (anyOf ?? oneOf).flatMap((each) => alternativesOf(each, root));
  return Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
}

const valuesOf = (schema) => ("const" in schema ? [schema.const] : schema.enum);
/** Tells a union's objects apart: frames by their type, inputs by their kind, others by their first field. */
const kindOf = ({ type, properties = {} }) =>
  `${type} ${(properties.type ?? properties.kind)?.const ?? Object.keys(properties)[0]}`;

/** What we take may only widen. What we give may gain fields, enum values and kinds of frame, and lose nothing. */
export function schemaBreaks(before, after, direction, at = "", roots = [before, after]) {
  const [olds, news] = [alternativesOf(before, roots[0]), alternativesOf(after, roots[1])];
  const isTaken = direction === "taken";
  const surprises = isTaken ? [] : news.filter(({ type }) => !olds.some((old) => [type, undefined].includes(old.type)));
  const breaks = surprises.map(({ type }) => `${at} may now be ${type}`);
  for (const old of olds) {
    const now =
      news.find((each) => kindOf(each) === kindOf(old)) ??
      (olds.length === 1 ? news : []).find(({ type }) => type === old.type);
    if (!now) {
      if (isTaken || old.type === "object") breaks.push(`${at} can no longer be ${kindOf(old)}`);
      continue;
    }
    const here = old.properties?.type?.const ? `${at}[${old.properties.type.const}]` : at;
    const inside = (name, was, is) => breaks.push(...schemaBreaks(was, is, direction, `${here}.${name}`, roots));
    for (const [name, field] of Object.entries(old.properties ?? {})) {
      if (now.properties?.[name]) inside(name, field, now.properties[name]);
      else breaks.push(`${here}.${name} is gone`);
    }
    for (const part of ["items", "additionalProperties"])
      if (typeof old[part] === "object") inside(part, old[part], now[part]);
    const [loose, strict] = isTaken ? [old, now] : [now, old];
    for (const name of strict.required ?? [])
      if (!loose.required?.includes(name)) breaks.push(`${here}.${name} is now ${isTaken ? "required" : "optional"}`);
    const lost = valuesOf(now)
      ? (valuesOf(old) ?? (isTaken ? ["anything"] : [])).filter((value) => !valuesOf(now).includes(value))
      : [];
    const tightened = [
      ...LOWER_BOUNDS.filter((bound) => now[bound] > (old[bound] ?? -Infinity)),
      ...UPPER_BOUNDS.filter((bound) => now[bound] < (old[bound] ?? Infinity)),
      ...["pattern", "default"].filter(
        (rule) => rule in (rule === "default" ? old : now) && `${now[rule]}` !== `${old[rule]}`,
      ),
    ];
    breaks.push(...lost.map((value) => `${here} can no longer be ${value}`));
    if (isTaken) breaks.push(...tightened.map((rule) => `${here} has another ${rule}`));
  }
  return breaks;
}

export function apiBreaks(before, after) {
  const compare = (old, now, direction, at) => schemaBreaks(old, now, direction, at, [before, after]);
  const bodyOf = (part) => Object.values(part?.content ?? {})[0]?.schema;
  const parametersOf = ({ parameters = [] }) => ({
    type: "object",
    properties: Object.fromEntries(parameters.map(({ name, schema }) => [name, schema])),
    required: parameters.filter(({ required }) => required).map(({ name }) => name),
  });
  const rolesOf = ({ description }) => description.match(/\w+/g);
  return Object.entries(before.paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, old]) => {
      const at = `${method} ${path}`;
      const now = after.paths[path]?.[method];
      if (now?.operationId !== old.operationId) return `${at} is gone`;
      return [
        ...rolesOf(old)
          .filter((role) => !rolesOf(now).includes(role))
          .map((role) => `${at} is closed to ${role}`),
        ...compare(parametersOf(old), parametersOf(now), "taken", `${at} parameters`),
        ...compare(bodyOf(old.requestBody), bodyOf(now.requestBody), "taken", `${at} body`),
        ...Object.entries(old.responses).flatMap(([status, answer]) =>
          now.responses[status]
            ? compare(bodyOf(answer), bodyOf(now.responses[status]), "given", `${at} ${status}`)
            : `${at} ${status} is gone`,
        ),
      ];
    }),
  );
}
