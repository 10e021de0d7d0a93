// Unsaved form input. It survives navigation, a reload and a new link for the same tenant in the same tab.
import { useState } from 'preact/hooks';
import { accessStorage, portalPath } from './link.js';

const STORAGE_KEY = 'webhook-portal-drafts';

interface SavedDraft {
  /** Only the fields that the user changed, so that a restored draft does not undo another user's changes. */
  changes: object;
  summary: Record<string, string>;
}

interface DraftStore {
  /** The portal path and tenant that the drafts belong to. */
  owner: string;
  drafts: Record<string, SavedDraft | undefined>;
}

export interface DraftOptions<Draft> {
  /** Returns `draft` without the values that must not be stored. */
  removeSecrets: (draft: Draft) => Draft;
  /** Returns the labels and values that are shown if the link expires before the form is saved. */
  summarize: (draft: Draft) => Record<string, string>;
}

export interface DraftState<Draft> {
  draft: Draft;
  setDraft: (draft: Draft) => void;
  /** The value of `initialDraft` when the form was opened. */
  baseDraft: Draft;
  isRestored: boolean;
  /** Deletes the saved draft, and leaves the form's input as it is. */
  deleteSavedDraft: () => void;
  resetDraft: () => void;
}

let store: DraftStore = { owner: '', drafts: {} };
let isPersisted = true;

/** Loads the tenant's drafts, and deletes those of any other tenant. */
export function loadDrafts(tenantId: string): void {
  const owner = `${portalPath} ${tenantId}`;
  if (store.owner === owner) return;
  const stored = accessStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY)!) as DraftStore | null);
  store = stored?.owner === owner ? stored : { owner, drafts: {} };
  persistDrafts();
}

export function listDraftSummaries(): Record<string, string>[] {
  return Object.values(store.drafts).flatMap((draft) => (draft ? [draft.summary] : []));
}

/** Asks for confirmation if unloading the page would lose a draft, because the browser blocks storage. */
export function handleBeforeUnload(event: BeforeUnloadEvent): void {
  if (!isPersisted && listDraftSummaries().length > 0) event.preventDefault();
}

/** The input of the form that `key` identifies. Each change is saved. */
export function useDraft<Draft extends object>(
  key: string,
  initialDraft: Draft,
  { removeSecrets, summarize }: DraftOptions<Draft>,
): DraftState<Draft> {
  const [baseDraft] = useState(initialDraft);
  const [restoredChanges, setRestoredChanges] = useState(store.drafts[key]?.changes);
  const [draft, setDraft] = useState<Draft>({ ...baseDraft, ...restoredChanges });

  function saveDraft(newDraft: Draft): void {
    const redacted = removeSecrets(newDraft);
    const changes = pickChangedFields(removeSecrets(baseDraft), redacted);
    // A draft is saved even if only a secret was edited, so that the form can say that the secret was not kept.
    const isEdited = Object.keys(pickChangedFields(baseDraft, newDraft)).length > 0;
    store.drafts[key] = isEdited ? { changes, summary: summarize(redacted) } : undefined;
    persistDrafts();
  }

  return {
    draft,
    baseDraft,
    isRestored: restoredChanges !== undefined,
    setDraft(newDraft) {
      setDraft(newDraft);
      saveDraft(newDraft);
    },
    deleteSavedDraft: () => saveDraft(baseDraft),
    resetDraft() {
      setDraft(baseDraft);
      setRestoredChanges(undefined);
      saveDraft(baseDraft);
    },
  };
}

export function pickChangedFields<Fields extends object>(before: Fields, after: Fields): Partial<Fields> {
  return Object.fromEntries(
    Object.entries(after).filter(
      ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name as keyof Fields]),
    ),
  ) as Partial<Fields>;
}

function persistDrafts(): void {
  isPersisted =
    accessStorage((storage) => {
      if (listDraftSummaries().length > 0) storage.setItem(STORAGE_KEY, JSON.stringify(store));
      else storage.removeItem(STORAGE_KEY);
      return true;
    }) ?? false;
}
