// Encryption under keys that are derived from LABQ_SIGNING_KEY, one for each cluster, purpose and name.

const NONCE_BYTES = 12;
const TEXT_FORMAT = "1";

export interface Keyring {
  signingKey: string;
  cluster: string;
}

export interface KeyName {
  purpose: "secrets" | "bundles" | "bundle ids" | "webhooks";
  name: string;
}

export const WEBHOOK_KEY: KeyName = { purpose: "webhooks", name: "url" };

/** The nonce, and then the ciphertext. */
export type Sealed = [iv: Uint8Array, encrypted: Uint8Array];

export async function seal(keyring: Keyring, key: KeyName, bytes: Uint8Array): Promise<Sealed> {
  const iv = crypto.getRandomValues(new Uint8Array(NONCE_BYTES));
  return [
    iv,
    new Uint8Array(await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await cipherKey(keyring, key), bytes)),
  ];
}

/** Throws if the bytes were sealed under any other key. */
export async function unseal(keyring: Keyring, key: KeyName, [iv, encrypted]: Sealed): Promise<ArrayBuffer> {
  return crypto.subtle.decrypt({ name: "AES-GCM", iv }, await cipherKey(keyring, key), encrypted);
}

/** As text, for a row of the database. */
export async function sealText(keyring: Keyring, key: KeyName, text: string): Promise<string> {
  const parts = await seal(keyring, key, utf8(text));
  return [TEXT_FORMAT, ...parts.map((part) => part.toBase64())].join(".");
}

/** Null if the text was sealed under any other key. */
export async function unsealText(keyring: Keyring, key: KeyName, sealed: string): Promise<string | null> {
  const [, iv = "", encrypted = ""] = sealed.split(".");
  try {
    const bytes = await unseal(keyring, key, [Uint8Array.fromBase64(iv), Uint8Array.fromBase64(encrypted)]);
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
}

export function splitSealed(joined: ArrayBuffer): Sealed {
  const bytes = new Uint8Array(joined);
  return [bytes.subarray(0, NONCE_BYTES), bytes.subarray(NONCE_BYTES)];
}

/** In hex. Without the signing key, nobody can test a guess of the bytes against it. */
export async function keyedHash(keyring: Keyring, key: KeyName, bytes: Uint8Array): Promise<string> {
  const hashKey = await deriveKey(keyring, key, { name: "HMAC", hash: "SHA-256", length: 256 }, ["sign"]);
  return new Uint8Array(await crypto.subtle.sign("HMAC", hashKey, bytes)).toHex();
}

export function utf8(text: string): Uint8Array {
  return new TextEncoder().encode(text);
}

function cipherKey(keyring: Keyring, key: KeyName): Promise<CryptoKey> {
  return deriveKey(keyring, key, { name: "AES-GCM", length: 256 }, ["encrypt", "decrypt"]);
}

async function deriveKey(
  keyring: Keyring,
  { purpose, name }: KeyName,
  algorithm: SubtleCryptoImportKeyAlgorithm,
  uses: string[],
): Promise<CryptoKey> {
  const material = await crypto.subtle.importKey("raw", utf8(keyring.signingKey), "HKDF", false, ["deriveKey"]);
  const [salt, info] = [utf8(`labq ${purpose}`), utf8(`${keyring.cluster}/${name}`)];
  return crypto.subtle.deriveKey({ name: "HKDF", hash: "SHA-256", salt, info }, material, algorithm, false, uses);
}
