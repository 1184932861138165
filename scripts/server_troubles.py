"""Real llama-servers that each have one trouble, with the traffic that shows it and the change that opscope advises.

The models are synthetic, and the prompts are seeded random tokens.
"""

import random
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from scripts import assets
from scripts.serving import Reply, Server

Traffic = Callable[[Server], list[Reply]]


class Trouble(NamedTuple):
    finding: str
    model: str
    flags: Sequence[object]
    advice: str  # words that the finding's advice must hold
    mended_flags: Sequence[object]
    traffic: Traffic
    measure: str  # what `cost_ms` gives
    cost_ms: Callable[[list[Reply]], float]
    mended_traffic: Traffic | None = None  # where the advice is for the clients


def tokens(seed: int, count: int) -> list[int]:
    return random.Random(seed).choices(range(300, 1000), k=count)


def clients(count: int, requests: int, prompt: int = 16, answer: int = 48, **options: object) -> Traffic:
    """Each client sends its next request when it has its answer. Answers differ in length, as real ones do."""

    def traffic(server: Server) -> list[Reply]:
        def ask(seed: int) -> Reply:
            return server.timed(tokens(seed, prompt), answer + seed * 7 % answer, **options)

        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(ask, range(requests)))

    return traffic


def in_turn(prompts: Sequence[list[int]]) -> Traffic:
    return lambda server: [server.timed(prompt, 4) for prompt in prompts]


def readers_beside_long_prompts(server: Server) -> list[Reply]:
    """Returns the readers' replies. The prompt takes most of their time, and over a second even on a fast CPU."""
    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(server.timed, tokens(seed, 8), 120, stream=True) for seed in range(3)]
        while sum(slot["is_processing"] for slot in server.slots()) < len(readers) and not readers[0].done():
            time.sleep(0.002)
        server.timed(tokens(9, 4000), 2)
        return [reader.result() for reader in readers]


def one_long_answer_beside_short_ones(server: Server) -> list[Reply]:
    """Returns the short ones' replies."""
    replies: list[Reply] = []
    for seed in range(3):
        long_answer = threading.Thread(target=server.timed, args=(tokens(seed, 8), 400))
        long_answer.start()
        while long_answer.is_alive() and not any(slot["is_processing"] for slot in server.slots()):
            time.sleep(0.002)
        replies += clients(2, 2, answer=8)(server)
        long_answer.join()
    return replies


def in_every_other_slot(server: Server) -> list[Reply]:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda slot: server.timed(tokens(slot, 8), 64, id_slot=slot), (0, 2, 4, 6)))


def mean_of(figure: Callable[[Reply], float]) -> Callable[[list[Reply]], float]:
    return lambda replies: statistics.fmean(map(figure, replies))


WHOLE = "a request's time", mean_of(lambda reply: reply["client_ms"])
FIRST_TOKEN = "the time to the first token", mean_of(lambda r: r["client_ms"] - r["timings"]["predicted_ms"])
LONGEST_PAUSE = "an answer's longest pause", mean_of(lambda reply: max(reply["gaps_ms"]))
FIRST_ANSWER = "from the start to the first answer", lambda replies: replies[0]["server_age_ms"]

# Lone bytes make text that is no UTF-8, which the server takes for its own error.
_NO_BYTES = [[token, False] for token in range(259)]
_DOCUMENT = tokens(0, 900)
_CHATS = [tokens(seed, 900) for seed in (1, 2)]


def troubles() -> list[Trouble]:
    draft = ("-md", assets.synthetic_model("tiny"), "--spec-type", "draft-simple", "--spec-draft-p-min", 0)
    one_slot, four_slots = ("-np", 1, "-c", 2048), ("-np", 4, "-c", 2048)
    return [
        Trouble(
            "slots-full",
            "tiny-words",
            ("-np", 1, "-c", 256),
            "-np 8 with -c 2048",
            ("-np", 8, "-c", 2048),
            clients(8, 24),
            *FIRST_TOKEN,
        ),
        Trouble(
            "prompt-reprocessed",
            "tiny-words",
            one_slot,
            "to its end",
            one_slot,
            in_turn([_DOCUMENT[:40] + tokens(turn, 5) + _DOCUMENT[40:] for turn in range(1, 7)]),
            *FIRST_TOKEN,
            in_turn([_DOCUMENT + tokens(turn, 5) for turn in range(1, 7)]),
        ),
        Trouble(
            "prompt-reprocessed",
            "tiny-words",
            (*one_slot, "--cache-ram", 0),
            "--cache-ram 8192",
            (*one_slot, "--cache-ram", 8192),
            in_turn([_CHATS[turn % 2] + tokens(turn, 20) for turn in range(10, 18)]),
            *FIRST_TOKEN,
        ),
        Trouble(
            "prefill-stalls-decode",
            "tiny-words",
            ("-np", 4, "-c", 16384, "-b", 4096),
            "smaller pieces, with -b ",
            ("-np", 4, "-c", 16384, "-b", 512),
            readers_beside_long_prompts,
            *LONGEST_PAUSE,
        ),
        Trouble(
            "speculation-loses",
            "thin-words",
            (*one_slot, *draft, "--spec-draft-n-max", 8),
            "leave out -md and --spec-type",
            one_slot,
            clients(1, 4, answer=24),
            *WHOLE,
        ),
        Trouble(
            "slow-sampler",
            "wordy",
            (*one_slot, "--top-k", 0, "--top-p", 0.999),
            "--top-k 40",
            (*one_slot, "--top-k", 40, "--top-p", 0.999),
            clients(1, 2, temperature=1, logit_bias=_NO_BYTES),
            *WHOLE,
        ),
        Trouble(
            "slow-load", "tiny-words", ("-np", 1, "-c", 1 << 20), "-c 2048", one_slot, clients(1, 2), *FIRST_ANSWER
        ),
        Trouble(
            "unbatched",
            "tiny-words",
            (*four_slots, "-nocb"),
            "Leave out --no-cont-batching",
            four_slots,
            one_long_answer_beside_short_ones,
            *FIRST_TOKEN,
        ),
        Trouble(
            "unbatched",
            "tiny-words",
            ("-np", 8, "-c", 2048),
            "--kv-unified",
            ("-np", 8, "-c", 2048, "-kvu"),
            in_every_other_slot,
            *WHOLE,
        ),
    ]
