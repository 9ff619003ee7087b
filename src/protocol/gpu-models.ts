// Matching the GPU models that people name with those that cards report.

/** The form in which `isModelWanted` takes a name. */
export function foldModelName(model: string): string {
  return wordsOf(model).join("");
}

function wordsOf(model: string): string[] {
  return model.toLowerCase().match(/[a-z\d]+/g) ?? [];
}

const MODELS_REMEMBERED_MAX = 1000;
const aliasesByModel = new Map<string, Set<string>>();

/** A model answers to any run of its words: "NVIDIA RTX 3090" to `3090` and `rtx3090`, "A100" never to `a10`. */
export function isModelWanted(wanted: string[], model: string): boolean {
  if (wanted.length === 0) return true;
  let aliases = aliasesByModel.get(model);
  if (!aliases) {
    const words = wordsOf(model);
    aliases = new Set(
      words.flatMap((_, from) => words.slice(from).map((_, n) => words.slice(from, from + n + 1).join(""))),
    );
    if (aliasesByModel.size >= MODELS_REMEMBERED_MAX) aliasesByModel.clear();
    aliasesByModel.set(model, aliases);
  }
  return wanted.some((each) => aliases.has(each));
}
