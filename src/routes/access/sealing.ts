// Encryption under keys that are derived from LABQ_SIGNING_KEY, one for each cluster, purpose and name.
import type { AppContext } from "../context.ts";
import { secretsOf } from "./signing.ts";

const NONCE_BYTES = 12;

export interface KeyName {
  purpose: "secrets" | "bundles" | "bundle ids";
  name: string;
}

/** The nonce, and then the ciphertext. */
export type Sealed = [iv: Uint8Array, encrypted: Uint8Array];

export async function seal(c: AppContext, key: KeyName, bytes: Uint8Array): Promise<Sealed> {
  const iv = crypto.getRandomValues(new Uint8Array(NONCE_BYTES));
  return [iv, new Uint8Array(await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await cipherKey(c, key), bytes))];
}

/** Throws if the bytes were sealed under any other key. */
export async function unseal(c: AppContext, key: KeyName, [iv, encrypted]: Sealed): Promise<ArrayBuffer> {
  return crypto.subtle.decrypt({ name: "AES-GCM", iv }, await cipherKey(c, key), encrypted);
}

export function splitSealed(joined: ArrayBuffer): Sealed {
  const bytes = new Uint8Array(joined);
  return [bytes.subarray(0, NONCE_BYTES), bytes.subarray(NONCE_BYTES)];
}

/** In hex. Without the signing key, nobody can test a guess of the bytes against it. */
export async function keyedHash(c: AppContext, key: KeyName, bytes: Uint8Array): Promise<string> {
  const hashKey = await deriveKey(c, key, { name: "HMAC", hash: "SHA-256", length: 256 }, ["sign"]);
  return new Uint8Array(await crypto.subtle.sign("HMAC", hashKey, bytes)).toHex();
}

export function utf8(text: string): Uint8Array {
  return new TextEncoder().encode(text);
}

function cipherKey(c: AppContext, key: KeyName): Promise<CryptoKey> {
  return deriveKey(c, key, { name: "AES-GCM", length: 256 }, ["encrypt", "decrypt"]);
}

async function deriveKey(
  c: AppContext,
  { purpose, name }: KeyName,
  algorithm: SubtleCryptoImportKeyAlgorithm,
  uses: string[],
): Promise<CryptoKey> {
  const material = await crypto.subtle.importKey("raw", utf8(secretsOf(c.env).signingKey), "HKDF", false, [
    "deriveKey",
  ]);
  const [salt, info] = [utf8(`labq ${purpose}`), utf8(`${c.var.cluster}/${name}`)];
  return crypto.subtle.deriveKey({ name: "HKDF", hash: "SHA-256", salt, info }, material, algorithm, false, uses);
}
