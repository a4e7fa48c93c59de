package sys

import "golang.org/x/sys/unix"

// allowedCPUs returns those that the calling thread may run on, or nil if the kernel does not say.
func allowedCPUs() (cpus []int) {
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		return nil
	}
	for cpu, count := 0, mask.Count(); len(cpus) < count; cpu++ {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
