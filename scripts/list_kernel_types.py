"""Record the types of arrays that each kernel is given, for `daskmr compile`.

A kernel's source does not say them. So run the tests that call a new or changed kernel, and then this, which
reads them from the names of the kernels that those compiled.
"""

import json

from daskmr.columns.kernels import catalog, native, store

folder, recorded = store.own_folder(), catalog.recorded_types()
lines = ["# Written by scripts/list_kernel_types.py."]
for name, function in catalog.all_kernels().items():
    seen = {file.name.split(".")[1] for file in folder.glob(f"{function.__name__}.*.*")}
    compiled = {codes for codes in seen if store.read(native.stored_name(function, catalog.types_of(codes)))}
    known = sorted(
        codes
        for codes in compiled.union(recorded.get(name, ()))
        if len(catalog.types_of(codes)) == function.__code__.co_argcount
    )
    lines.append(f'"{name}" = {json.dumps(known)}')
    if not known:
        print(f"No test has called {name} as it is now.")
catalog.TYPES_FILE.write_text("\n".join(lines) + "\n")
