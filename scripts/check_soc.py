"""`check_soc.py TAPEGRAD` types new words into the example SoC, and checks what the core learns.

The SoC gets an image of one word list. An image of a second list says in which order the golden
model sees those words, and which weights it ends with.
"""

import json
import struct
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE, WORK = ROOT / "examples/litex", ROOT / "build/soc"
# Both word lists have the same letters, and so give the same vocabulary and first weights.
LISTS = {
    "shipped": "aelm nort lerma tonal metro".split(),
    "typed": "mara lena nora tom leon anton marlen roman".split(),
}
STEPS = 40


def run(*line: object, folder: Path = WORK) -> None:
    subprocess.run([str(word) for word in line], cwd=folder, check=True)


def weights_hash(*line: object) -> str:
    """Runs a command of tapegrad that reports some weights."""
    printed = subprocess.check_output([*map(str, line), "--json"], cwd=WORK)
    return json.loads(printed)["weights_sha256"]


def words_in_order() -> list[str]:
    """Each run of the second image has one example, in the queue's first slot."""
    import driver

    image, memory, words = driver.Image(str(WORK / "typed")), bytearray(1 << 20), []
    learning, symbols = image.facts["learning"], image.facts["sampling"]["symbols"]
    tokens = next(each["layout"] for each in learning["inputs"] if each["name"] == "tokens")
    for kind, address, _, _, _, data in image.records("train.bin"):
        if kind == driver.WRITE:
            memory[address : address + len(data)] = data
        elif kind == driver.RUN:
            # A slot starts with its example's length.
            (length,) = struct.unpack_from("<H", memory, learning["queue_address"])
            ids = struct.unpack_from(f"<{length}I", memory, tokens["planes"][0])
            words.append("".join(symbols[token - 1] for token in ids[1:]))
    return words


def main() -> None:
    tapegrad, config = Path(sys.argv[1]).resolve(), EXAMPLE / "trainer.toml"
    WORK.mkdir(parents=True, exist_ok=True)
    hashes = {}
    for name, words in LISTS.items():
        (WORK / f"{name}.txt").write_text("\n".join(words * 3) + "\n")
        steps = f"--set=train.steps={STEPS if name == 'typed' else 1}"
        data = ["--data", f"{name}.txt"]
        hashes[name] = weights_hash(tapegrad, "image", config, *data, steps, "--out", name)
    run(tapegrad, "generate", config, "--data", "shipped.txt", "--out", "chip")
    run(tapegrad, "generate", "microgpt", "--set=hardware.multipliers=2", "--out", "on-chip")
    for folder, target, name in [("chip", "lint", "trainer"), ("on-chip", "sim", "tapegrad")]:
        run("fusesoc", "--cores-root", folder, "run", "--target", target, f"tapegrad:core:{name}")
    run(sys.executable, EXAMPLE / "soc.py", "chip", "shipped", "sim")

    sys.path.append(str(WORK / "typed"))
    words = words_in_order()
    assert len(words) == STEPS and set(words) <= set(LISTS["typed"])
    lines = [*words, "?", "!"]
    typed = "".join(line + "\n" for line in lines)
    console = subprocess.check_output(
        "./soc", input=typed, cwd=WORK / "sim", text=True, timeout=1800
    )
    answers = console.split(">\n")[1:]
    print(*(f"{word:8} {answer}" for word, answer in zip(words, answers, strict=False)), sep="")

    (WORK / "dump.bin").write_bytes(bytes.fromhex(answers[STEPS]))
    learnt = weights_hash(tapegrad, "import", "dump.bin", "--image", "shipped", "--out", "learnt")
    assert learnt == hashes["typed"], "the weights are not the golden model's"
    print("bit-exact: the dump has the golden model's weights")
    samples = answers[len(lines) - 1]
    print(samples, end="")
    assert samples.count("sample ") == 5 and "failed" not in console


if __name__ == "__main__":
    main()
