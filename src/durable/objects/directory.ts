import { createDurable } from "itty-durable";
import type { ClusterView } from "../../protocol/endpoints/clusters.ts";
import type { Outcome } from "../../protocol/errors.ts";
import { CLUSTERS_MAX } from "../../protocol/limits.ts";

/** The clusters that have been added to the deployment. A token names its cluster, so no job's request comes here. */
export class Directory extends createDurable() {
  /** itty-durable stores the fields of this class under their names, so renaming one loses it. */
  clusters: ClusterView[] = [];

  /** How many clusters of each name have been removed. */
  removals: [name: string, count: number][] = [];

  list(): ClusterView[] {
    return this.clusters;
  }

  async add(cluster: ClusterView): Promise<Outcome<ClusterView>> {
    const { name } = cluster;
    const namesake = find(this.clusters, name);
    if (namesake) {
      const message = namesake.isBeingRemoved
        ? `the cluster ${name} is still being removed; "labq cluster remove ${name}" finishes that`
        : `there is a cluster ${name} already; "labq cluster token ${name}" makes a token for it`;
      return { error: { code: "conflict", message } };
    }
    if (this.clusters.length >= CLUSTERS_MAX)
      return { error: { code: "conflict", message: `a deployment may add at most ${CLUSTERS_MAX} clusters` } };
    const removals = new Map(this.removals).get(name);
    // Tokens, tickets, objects and files all go by the prefix, so nothing of a removed cluster reaches this one.
    const added = removals === undefined ? cluster : { ...cluster, prefix: `${name}.${removals + 1}` };
    this.clusters.push(added);
    await this.persist();
    return { value: added };
  }

  /** Null if it has been removed already. */
  async beginRemoval(name: string): Promise<Outcome<ClusterView | null>> {
    const cluster = find(this.clusters, name);
    if (!cluster && !new Map(this.removals).has(name))
      return { error: { code: "not_found", message: `there is no cluster ${name}` } };
    if (cluster) cluster.isBeingRemoved = true;
    await this.persist();
    return { value: cluster ?? null };
  }

  async finishRemoval({ name, prefix }: ClusterView): Promise<ClusterView[]> {
    const cluster = find(this.clusters, name);
    // A repeat can come after the name has gone to a new cluster.
    if (!cluster || cluster.prefix !== prefix) return this.clusters;
    const removals = new Map(this.removals);
    this.removals = [...removals.set(name, (removals.get(name) ?? 0) + 1)];
    this.clusters = this.clusters.filter((each) => each !== cluster);
    await this.persist();
    return this.clusters;
  }
}

function find(clusters: ClusterView[], name: string): ClusterView | undefined {
  return clusters.find((cluster) => cluster.name === name);
}
