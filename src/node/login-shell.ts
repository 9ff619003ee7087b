/**
 * Bash reads the profiles as at a login. They commonly reset PATH, activate conda's base or change folder,
 * so the job's folder and variables are put back after them.
 */
const SCRIPT = `case \${SHELL##*/} in zsh | fish | tcsh | ksh) [ ! -x "$SHELL" ] || exec "$SHELL" ;; esac
command -v bash >/dev/null || exec sh
[ -t 0 ] || exec bash
exec bash --rcfile /dev/fd/3 3<<'END'
exec 3<&-
labq_variables=$(export -p)
for labq_file in /etc/profile ~/.bash_profile ~/.profile ~/.bashrc; do
  if [ -r "$labq_file" ]; then . "$labq_file"; [ "$labq_file" = /etc/profile ] || break; fi
done
labq_path=$PATH
eval "$labq_variables" 2>/dev/null
cd "$PWD"
PATH=$PATH:$labq_path PS1="(job $LABQ_JOB_ID) $PS1"
unset labq_variables labq_file labq_path
END`;

/** The command that gives a person a shell in a job. */
export const LOGIN_SHELL = ["/bin/sh", "-c", SCRIPT];
