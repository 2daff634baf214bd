// The one lock around set-up and tear-down. Inside it the program's signal handlers and
// pthread_cancel are held off, and errno is preserved, so slow paths cannot disturb the job.
#ifndef PH_LOCK_H
#define PH_LOCK_H

void ph_lock(void);
void ph_unlock(void);

#endif
