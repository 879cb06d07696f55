DEVICE := capture/recorder/device

build/objects/$(DEVICE)/cuda.o: $(DEVICE)/digest_kernel.ptx
build/objects/$(DEVICE)/hip.o: $(DEVICE)/digest_kernel.hip
build/objects/$(DEVICE)/hooks.o: $(DEVICE)/hooks.def

# The PTX is committed, so that building verbatim needs no GPU compiler.
.PHONY: ptx
ptx:
	clang-15 -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_60 \
		-Xclang -target-feature -Xclang +ptx60 -O3 -S $(DEVICE)/digest_kernel.hip -o $(DEVICE)/digest_kernel.ptx
