/* Links the parts of the C library that programs use most. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>
#ifndef _WIN32
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <regex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

void *volatile used[] = {
    printf, snprintf, fprintf, sscanf, fopen, fclose, fread, fwrite, fgets, fseek, ftell, puts, perror, malloc, calloc,
    realloc, free, qsort, bsearch, strtol, strtoull, strtod, atoi, getenv, system, rand, srand, exit, atexit, abort,
    memcpy, memmove, memset, memcmp, memchr, strlen, strcpy, strncpy, strcat, strcmp, strncmp, strchr, strrchr, strstr,
    strtok, strdup, strerror, toupper, time, mktime, localtime, gmtime, strftime, swprintf, wcslen, mbstowcs, sin, cos,
    tan, atan2, exp, log, log10, pow, sqrt, fmod, floor, ceil,
#ifndef _WIN32
    socket, connect, bind, accept, send, recv, select, inet_ntop, inet_pton, getaddrinfo, gethostbyname, opendir,
    readdir, open, read, write, close, stat, mmap, fork, execvp, waitpid, popen, getopt, getpwuid, regcomp, regexec,
    sigaction, signal, kill, sleep, realpath, getline, pthread_create, pthread_join, pthread_mutex_lock,
    pthread_cond_wait,
#endif
};

int main(void) { return !used[0]; }
