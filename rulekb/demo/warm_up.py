"""A script that fills numba's cache with the kernels that the demo needs after learning.

numba compiles one kernel at a time in a process, so a second process shortens the first run.
"""

from rulekb.api.knowledge_base import KnowledgeBase
from rulekb.demo.particles import generate_micrograph
from rulekb.language import parse

_RULES = """image bands grey range 0..255 grid 2
attribute light = mean(brightness(), window=2)
class dark prior +1
class bright
rule bright: if [light > 120 ± 20] then bright +2
step interpolate()
unknown unless dark has [light = 0..130]
region step fill(class=bright)
region step split(class=bright, neck=0.9)
"""

if __name__ == "__main__":
    knowledge_base, image = KnowledgeBase(parse(_RULES)), generate_micrograph(0)[0]
    knowledge_base.explain(image, at=(0, 0))
    knowledge_base.regions(image)
