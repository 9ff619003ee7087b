"""Sums one number from every rank. labq gives torchrun all that it needs to find the others."""

import torch
import torch.distributed as distributed


def main() -> None:
    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    total = torch.tensor(rank + 1)
    distributed.all_reduce(total)
    print(f"rank {rank} of {ranks}: the sum is {total.item()}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
