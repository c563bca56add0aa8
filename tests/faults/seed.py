# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""usage: seed.py SEEDS DRIVER-FOLDER

Edits a copy of a driver, so that its parameter "fault" switches faults on.
In SEEDS, "fault NAME CHECK" begins one, with the check that must catch it, or
"-". "in FILE FUNCTION" says where the next edit goes, "- TEXT" what it
replaces and "+ TEXT" with what. In the latter, @ is the old text, and ON is
true while the fault is chosen.
"""
import re
import sys
from pathlib import Path

HEADER = """
#include <linux/delay.h>
#include <linux/moduleparam.h>
#include <linux/string.h>
extern char seeded_fault[32];
extern unsigned int seeded_delay_ns;
#define seeded(name) (*seeded_fault && !strcmp(seeded_fault, name))
"""

PARAMETERS = """
#include <linux/module.h>
char seeded_fault[32];
module_param_string(fault, seeded_fault, sizeof(seeded_fault), 0644);
unsigned int seeded_delay_ns;
module_param_named(delay_ns, seeded_delay_ns, uint, 0644);
"""


def edit(path, function, old, new):
    text = path.read_text()
    start = re.search(rf"^(\S.*\W)?{function}\([^;]*?\)\n{{", text, re.M)
    at = text.find(old, start.end(), text.index("\n}", start.end())) if start else -1
    if at < 0:
        sys.exit(f"{path.name}: {function}() has no '{old}'")
    path.write_text(text[:at] + new.replace("@", old) + text[at + len(old):])


def main():
    seeds, folder = Path(sys.argv[1]), Path(sys.argv[2])
    for line in seeds.read_text().splitlines():
        word, _, rest = line.partition(" ")
        if word == "fault":
            name = rest.split()[0]
        elif word == "in":
            file, function = rest.split()
        elif word == "-":
            old = rest
        elif word == "+":
            edit(folder / file, function, old, re.sub(r"\bON\b", f'seeded("{name}")', rest))
    (folder / "seeded.h").write_text(HEADER)
    (folder / "seeded.c").write_text(PARAMETERS)
    module = "rdma_rxe" if folder.name == "rxe" else "siw"
    with open(folder / "Makefile", "a") as makefile:
        makefile.write(f"\n{module}-y += seeded.o\nccflags-y += -include $(src)/seeded.h\n")


main()
