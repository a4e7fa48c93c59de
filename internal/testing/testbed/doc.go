// Package testbed makes hosts for tests of jobs that span several. Hosts need Linux and root.
//
// Each host has its own network, host name, /dev/shm and /run, and a real sshd. The rest of the file
// system is shared, and so are process ids, so a test can signal what it has started anywhere. The
// hosts' eth0 are joined by the bridge br0 of one more host, the head, and no route leads out.
//
//	c := testbed.New(t, 2)
//	result := c.Head.Start(harness.Job(4, harness.Program("hello"), "--host", "h1:2,h2:2")).Wait()
package testbed
