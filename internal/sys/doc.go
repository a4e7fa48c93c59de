// Package sys holds the raw system calls and the uses of package unsafe, so that the layers above are ordinary Go. They
// import package syscall only for its constants and types. Only the calls on a transport's message path stay with the
// transport, in its sys file.
package sys
