# The programs that test the layer for NCCL and RCCL.

NCCL_PROGRAMS := traces/nccl/programs

build/nccl/calls: $(NCCL_PROGRAMS)/calls.cpp $(NCCL_PROGRAMS)/job.hpp build/standin/librccl.so
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O0 -g1 -Wall -Wextra -Werror -Itraces/standin/include $< -pthread \
		-Lbuild/standin -lrccl -lamdhip64 -Wl,-rpath,$(CURDIR)/build/standin -o $@

.PHONY: nccl-on-gpu
nccl-on-gpu: all
	traces/nccl/on_gpu.sh build/nccl/on-gpu
	go test ./traces/nccl -count 1 -v -run TestRecordedOnHardware -recordings $(CURDIR)/build/nccl/on-gpu
