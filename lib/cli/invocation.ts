import { basename } from 'node:path';

const KUBECTL_FLAG = /^(-n|-o|--namespace|--output|--context|--kubeconfig)$/;
const KUBECTL_FLAG_IN_ONE_WORD = /^(-A|--all-namespaces|-[no].+|--(namespace|output|context|kubeconfig)=.*)$/;

/** The name that the user typed, given the path of the program. */
export function calledAs(path = ''): string {
  return basename(path, '.exe') === 'kubectl-expand' ? 'kubectl expand' : 'csi-expander';
}

/** The words on the command line, if a shell asks for their completion: under kubectl's name for that, or in Cobra's way. */
export function wordsToComplete([path = '', ...args]: string[]): string[] | undefined {
  if (basename(path, '.exe') === 'kubectl_complete-expand') return args;
  return args[0] === '__complete' ? args.slice(1) : undefined;
}

/** kubectl takes its flags before the command as well as after it, so `-n db status` becomes `status -n db`. */
export function commandFirst(args: string[]): string[] {
  let at = 0;
  for (let word = args[0]; word?.startsWith('-'); word = args[at]) {
    if (KUBECTL_FLAG.test(word)) at += 2;
    else if (KUBECTL_FLAG_IN_ONE_WORD.test(word)) at += 1;
    else return args;
  }
  const end = at + (args[at] === 'bridge' && args[at + 1]?.startsWith('-') === false ? 2 : 1);
  return [...args.slice(at, end), ...args.slice(0, at), ...args.slice(end)];
}
